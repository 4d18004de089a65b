package control

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// requestRetention is how long an idempotency key is remembered.
const requestRetention = 24 * time.Hour

// Reply is the answer to a request.
type Reply struct {
	Status int
	Body   []byte
}

// Once carries out a request at most once for a team's idempotency key, and gives
// every repeat the first reply. A reply that invites a retry is not kept.
//
// The call that do makes must get the context that do is given. It then notes its
// effect in the transaction that has that effect, so if the server dies before it
// replies, the repeat finds what was done and does not do it again.
func (c *Control) Once(ctx context.Context, team, key, fingerprint string, do func(context.Context) Reply) (Reply, error) {
	name := [2]string{team, key}
	if first, underWay := c.requests.LoadOrStore(name, fingerprint); underWay && first == fingerprint {
		return Reply{}, sandbox.ErrKeyInProgress
	} else if underWay {
		return Reply{}, sandbox.ErrKeyMismatch
	}
	defer c.requests.Delete(name)

	r, err := c.store.BeginRequest(ctx, &store.Request{TeamID: team, Key: key, Fingerprint: fingerprint, Owner: c.instance},
		time.Now().Add(-requestRetention))
	switch {
	case err != nil:
		return Reply{}, err
	case r.Fingerprint != fingerprint:
		return Reply{}, sandbox.ErrKeyMismatch
	case r.Status != 0:
		return Reply{Status: r.Status, Body: r.Body}, nil
	}
	if formerOwner := r.Owner; formerOwner != c.instance {
		r.Owner = c.instance
		if err := c.store.Apply(ctx, store.UpdateRequest(r, formerOwner)); errors.Is(err, store.ErrStale) {
			return Reply{}, sandbox.ErrKeyInProgress
		} else if err != nil {
			return Reply{}, err
		}
	}

	reply := do(withRequest(ctx, r))

	r.Status, r.Body = reply.Status, reply.Body
	finish := store.UpdateRequest(r, c.instance)
	if reply.Status == http.StatusTooManyRequests || reply.Status >= http.StatusInternalServerError ||
		reply.Status >= http.StatusBadRequest && ctx.Err() != nil {
		finish = store.AbandonRequest(r)
	}
	// The reply stands even if it cannot be kept: a repeat then goes by the effect.
	c.logFailure("cannot keep the reply to an idempotent request", c.store.Apply(context.WithoutCancel(ctx), finish))
	return reply, nil
}

type requestKey struct{}

func withRequest(ctx context.Context, r *store.Request) context.Context {
	return context.WithValue(ctx, requestKey{}, r)
}

// noteEffect is the step that notes what an idempotent request did, or nil for any
// other request.
func noteEffect(ctx context.Context, effect any) store.Step {
	if r, _ := ctx.Value(requestKey{}).(*store.Request); r != nil {
		return store.NoteEffect(r, effect)
	}
	return nil
}

// earlierEffect gives what an earlier attempt at this request noted, if anything.
func earlierEffect[T any](ctx context.Context) (effect T, repeated bool) {
	r, _ := ctx.Value(requestKey{}).(*store.Request)
	repeated = r != nil && json.Unmarshal([]byte(r.Effect), &effect) == nil
	return effect, repeated
}
