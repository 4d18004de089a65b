package control

import (
	"context"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// Events is told of the changes that this instance makes. Either function may be nil.
type Events struct {
	// Record gives a step that is made together with the change, or not at all.
	Record func(sandbox.Event) store.Step
	// Happened follows the change, unless the process dies first. It must not block.
	Happened func(sandbox.Event)
}

// transact makes the steps that take a record from before to after, which is nil
// if they remove it.
func (c *Control) transact(ctx context.Context, before, after *sandbox.Sandbox, steps ...store.Step) error {
	event, visible := eventOf(before, after)
	if record := c.config.Events.Record; visible && record != nil {
		steps = append(steps, record(event))
	}
	err := c.apply(ctx, steps...)
	if happened := c.config.Events.Happened; visible && happened != nil && err == nil {
		happened(event)
	}
	return err
}

func eventOf(before, after *sandbox.Sandbox) (_ sandbox.Event, visible bool) {
	removed := after == nil
	if removed {
		after = new(*before)
		after.Phase = sandbox.Killing
		after.Version++
	}
	from, to := before.State(), after.State()
	if before.Hidden || from == to {
		return sandbox.Event{}, false
	}
	event := sandbox.Event{At: store.Now(), Sandbox: after}
	switch {
	case from == "":
		event.Type = sandbox.EventCreated
	case to == sandbox.StateRunning:
		event.Type = sandbox.EventResumed
	case to == sandbox.StatePaused:
		event.Type, event.Reason = sandbox.EventPaused, string(after.Suspension)
	case removed && !before.Phase.AtRest():
		event.Type = sandbox.EventLost
	default:
		event.Type = sandbox.EventKilled
	}
	// A resume's deadline is not yet in force.
	ended := event.Type == sandbox.EventPaused || event.Type == sandbox.EventKilled
	if ended && event.Reason == "" && before.Phase != sandbox.Resuming && isOverdue(before) {
		event.Reason = sandbox.AtTimeout
	}
	return event, true
}

// Census counts all teams' sandboxes.
func (c *Control) Census(ctx context.Context) (map[sandbox.State]int, error) {
	return c.store.Census(ctx)
}
