package control_test

import (
	"regexp"
	"strings"

	"hutch/internal/control"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

var queuedEvents = control.Events{Record: func(e sandbox.Event) store.Step {
	return store.QueueEvent(store.QueuedEvent{SandboxID: e.Sandbox.ID, Version: e.Sandbox.Version, Body: string(e.Type)})
}}

var wholeLife = regexp.MustCompile(`^created (paused resumed )*(paused )?(killed|lost) $`)

// wantWholeLives wants the events of each sandbox, all of which have ended, to tell
// its life with nothing missing or repeated, whatever went wrong on the way.
func (s *site) wantWholeLives(in *instance) {
	s.t.Helper()
	lives := map[string]string{}
	for {
		events, err := in.store.ClaimEvents(in.ctx, 1000, 0)
		must(s.t, err)
		if len(events) == 0 {
			break
		}
		var steps []store.Step
		for _, e := range events {
			lives[e.SandboxID] += strings.TrimPrefix(e.Body, "sandbox.") + " "
			steps = append(steps, store.ForgetEvent(e))
		}
		must(s.t, in.store.Apply(in.ctx, steps...))
	}
	for id, life := range lives {
		if !wholeLife.MatchString(life) {
			s.t.Errorf("sandbox %s has the events %q", id, life)
		}
	}
}
