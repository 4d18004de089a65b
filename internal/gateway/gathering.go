package gateway

import (
	"context"
	"time"

	"hutch/internal/share"
)

const (
	// An entry of a listing is a few items, in two forms.
	entryWeight = 512
	// A reply goes on gathering past largeGathering only in its turn. Many at once
	// would each hold a part of the budget, and all wait for the rest.
	largeGathering = 32 << 10
	// turnWeight is the budget for each turn, and minTurns leaves a second team one.
	turnWeight, minTurns = 64 << 20, 4
	turnPatience         = 30 * time.Second
)

func newTurns(bytes int64) *budget {
	return &budget{pool: share.NewPool(max(bytes/turnWeight, minTurns)), patience: turnPatience}
}

// A gathering is the messages of a stream that are kept to make one reply.
type gathering struct {
	memory *account
	// turn is nil until one has been waited for.
	turn *account
}

func gather(ctx context.Context) *gathering { return &gathering{memory: callOf(ctx).memory} }

// hold has the caller's account pay for all that is kept, the latest message included.
func (g *gathering) hold(ctx context.Context, size, entries int) error {
	g.memory.tryHold(forMessage, 0)
	if err := holdGathered(ctx, size, entries); err != nil || size <= largeGathering || g.turn != nil {
		return err
	}
	g.turn = &account{budget: g.memory.turns, team: g.memory.team, sandbox: g.memory.sandbox}
	// Those ahead may be stalled, and there may well be room without a turn.
	_ = g.turn.hold(ctx, forGathered, 1)
	return ctx.Err()
}

// end gives up the turn. The memory is held until the reply has been sent.
func (g *gathering) end() {
	if g.turn != nil {
		g.turn.tryHold(forGathered, 0)
	}
}

// holdGathered has the caller's account pay for the entries that it has kept so far.
func holdGathered(ctx context.Context, size, entries int) error {
	return callOf(ctx).memory.hold(ctx, forGathered, int64(size)*replyByteWeight+int64(entries)*entryWeight)
}
