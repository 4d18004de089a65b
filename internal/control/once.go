package control

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"hutch/internal/clock"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

const (
	// requestRetention is how long an idempotency key is remembered.
	requestRetention = 24 * time.Hour
	// repeatPatience is how long a repeat waits for an attempt on another instance:
	// long enough to find out that the instance has died.
	repeatPatience = (missedBeats + 3) * beatInterval
)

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

	attempt := &store.Request{TeamID: team, Key: key, Fingerprint: fingerprint, Owner: c.instance + " " + sandbox.NewID()}
	r, err := c.claimRequest(ctx, attempt)
	if err != nil {
		return Reply{}, err
	}
	if r.Status != 0 {
		return Reply{Status: r.Status, Body: r.Body}, nil
	}

	reply := do(withRequest(ctx, r))

	r.Status, r.Body = reply.Status, reply.Body
	finish := store.AnswerRequest(r)
	if reply.Status == http.StatusTooManyRequests || reply.Status >= http.StatusInternalServerError ||
		reply.Status >= http.StatusBadRequest && ctx.Err() != nil {
		finish = store.AbandonRequest(r)
	}
	// The reply stands even if it cannot be kept yet: a repeat then goes by the effect.
	if err := c.store.Apply(context.WithoutCancel(ctx), finish); err != nil {
		c.logFailure("cannot keep the reply to an idempotent request", err)
		go c.keepApplying(finish)
	}
	return reply, nil
}

// claimRequest returns the key's record once that is answered, or is the attempt's.
func (c *Control) claimRequest(ctx context.Context, attempt *store.Request) (*store.Request, error) {
	patience, cancel := context.WithTimeout(ctx, repeatPatience)
	defer cancel()
	for pace := backoff(0); ; {
		r, err := c.store.BeginRequest(ctx, attempt, time.Now().Add(-requestRetention))
		switch {
		case err != nil:
			return nil, err
		case r.Fingerprint != attempt.Fingerprint:
			return nil, sandbox.ErrKeyMismatch
		case r.Status != 0 || r.Owner == attempt.Owner:
			return r, nil
		}
		instance, _, _ := strings.Cut(r.Owner, " ")
		alive, err := c.isAlive(ctx, instance)
		if err == nil && !alive {
			err = c.store.Apply(ctx, store.ClaimRequest(r, attempt.Owner))
		}
		if err != nil {
			return nil, err
		}
		if alive && !pace.sleep(patience) {
			return nil, sandbox.ErrKeyInProgress
		}
	}
}

// keepApplying outlasts an absence of the store. Until the step is made, other
// instances take its request to be under way.
func (c *Control) keepApplying(step store.Step) {
	for clock.Sleep(c.alive, beatInterval) == nil {
		if c.store.Apply(c.alive, step) == nil {
			return
		}
	}
}

type requestKey struct{}

func withRequest(ctx context.Context, r *store.Request) context.Context {
	return context.WithValue(ctx, requestKey{}, r)
}

// requestOf gives nil unless the call has an idempotency key.
func requestOf(ctx context.Context) *store.Request {
	r, _ := ctx.Value(requestKey{}).(*store.Request)
	return r
}

// noteEffect is the step that notes what an idempotent request did, or nil for any
// other request.
func noteEffect(ctx context.Context, effect any) store.Step {
	if r := requestOf(ctx); r != nil {
		return store.NoteEffect(r, effect)
	}
	return nil
}

// undoCreate is the step that lets the request for a sandbox that never ran be made anew.
func undoCreate(sb *sandbox.Sandbox) store.Step {
	return store.UndoEffect(sb.TeamID, []string{sb.ID})
}

// earlierEffect gives what an earlier attempt at this request noted, if anything.
func earlierEffect[T any](ctx context.Context) (effect T, repeated bool) {
	r := requestOf(ctx)
	repeated = r != nil && json.Unmarshal([]byte(r.Effect), &effect) == nil
	return effect, repeated
}
