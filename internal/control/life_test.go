package control_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/control"
	"hutch/internal/sandbox"
)

var (
	autoPause = sandbox.Lifecycle{AutoPause: true}
	diskFull  = failure(connect.CodeResourceExhausted, "the host's disk is full")
)

func TestDeadlines(t *testing.T) {
	onMachine(t, func(t *testing.T, s *site, _ *simNode) {
		in := s.start()
		killed, kept := in.create(lifecycle(time.Minute, sandbox.Lifecycle{})), in.create(lifecycle(time.Minute, autoPause))
		rebooted := in.create(lifecycle(time.Minute, sandbox.Lifecycle{AutoPause: true, FilesOnly: true}))
		woken := in.create(lifecycle(time.Minute, sandbox.Lifecycle{AutoPause: true, AutoResume: true}))
		paused, extended := in.create(lifecycle(time.Minute, sandbox.Lifecycle{})), in.create(lifecycle(time.Second, sandbox.Lifecycle{}))
		in.pause(paused)
		must(t, in.connect(extended))
		_, _, err := in.Connect(in.ctx, team, extended, time.Second, true)
		must(t, err)
		must(t, in.Refresh(in.ctx, team, extended, time.Second))

		pass(time.Minute - time.Millisecond)
		must(t, in.write(kept, 2))
		in.wantState(killed, sandbox.StateRunning)
		pass(time.Millisecond)
		in.wantState(killed, gone)
		in.wantState(woken, sandbox.StatePaused)
		wantError(t, in.write(kept, 3), sandbox.ErrNotFound, "paused")
		wantError(t, in.SetTimeout(in.ctx, team, paused, time.Second), sandbox.ErrNotFound, "paused")
		in.wantWhole(woken, 1)
		in.wantWhole(extended, 1)
		for _, id := range []string{kept, rebooted, paused} {
			must(t, in.connect(id))
		}
		in.wantWhole(kept, 1, 2)
		in.wantGuest(rebooted, guest{files: []int{1}})
		wantEqual(t, in.get(kept).Lifecycle, autoPause)

		must(t, in.SetTimeout(in.ctx, team, extended, time.Second))
		pass(time.Second)
		in.wantState(extended, gone)
		s.wantNoLeak(in)
	})
}

func TestFailedSaveLeavesTheSandboxRunning(t *testing.T) {
	onMachine(t, func(t *testing.T, s *site, node *simNode) {
		in := s.start()
		id := in.create(lifecycle(time.Minute, autoPause))
		s.with(func() { node.failSave = diskFull })
		wantError(t, in.Pause(in.ctx, team, id, true), sandbox.ErrNoSpace, "disk is full")
		_, err := in.Fork(in.ctx, team, id, 1, time.Hour)
		wantError(t, err, sandbox.ErrNoSpace, "goes on running")

		pass(2 * time.Minute)
		must(t, in.write(id, 2))
		in.wantLog(id, "disk is full")
		wantError(t, in.shutDown(), sandbox.ErrNoSpace, id)

		in = s.start()
		must(t, in.write(id, 3))
		s.with(func() { node.failSave = nil })
		pass(time.Minute)
		in.wantState(id, sandbox.StatePaused)
		must(t, in.connect(id))
		in.wantWhole(id, 1, 2, 3)
		s.wantNoLeak(in)
	})
}

func TestFailedResumeLeavesTheSandboxPausedAndWhole(t *testing.T) {
	onMachine(t, func(t *testing.T, s *site, node *simNode) {
		in := s.start()
		id := in.create()
		in.pause(id)
		for code, kind := range map[connect.Code]error{connect.CodeResourceExhausted: sandbox.ErrUnavailable, connect.CodeDataLoss: sandbox.ErrDamaged} {
			s.with(func() { node.failStart = failure(code, "the reason") })
			wantError(t, in.connect(id), kind, "the reason")
			_, err := in.Create(in.ctx, team, "base", sandbox.Settings{})
			wantError(t, err, kind, "the reason")
		}
		s.with(func() { node.failStart = nil })
		s.intercept(func(_ *instance, _, call string, back bool) error {
			if call == "Start" && back {
				return errCut
			}
			return nil
		})
		wantError(t, in.connect(id), sandbox.ErrUnavailable, "cut")
		s.with(func() { wantEqual(t, len(s.runs), 0) })

		s.heal()
		pass(10 * time.Minute)
		in.wantState(id, sandbox.StatePaused)
		must(t, in.connect(id))
		in.wantWhole(id, 1)
		s.wantNoLeak(in)
	})
}

func TestKillEndsAStalledResume(t *testing.T) {
	test := func(t *testing.T, s *site, resumer, killer *instance) {
		id := resumer.create()
		resumer.pause(id)
		stall := func(stalls bool) {
			s.with(func() {
				for _, node := range s.nodes {
					node.stalls = stalls
				}
			})
		}
		stall(true)
		defer time.AfterFunc(time.Minute, func() { stall(false) }).Stop()
		first, queued := inBackground(func() error { return resumer.connect(id) }), inBackground(func() error { return resumer.connect(id) })
		stranger := inBackground(func() error { return killer.Kill(killer.ctx, "another", id) })
		pass(10 * time.Second)
		wantEqual(t, len(first), 0)

		began := time.Now()
		must(t, killer.Kill(killer.ctx, team, id))
		if took := time.Since(began); took > 2*time.Second {
			t.Fatalf("the kill took %v", took)
		}
		for _, done := range []<-chan error{first, queued, stranger} {
			wantError(t, <-done, sandbox.ErrNotFound, id)
		}
		s.wantNoLeak(killer)
	}
	t.Run("machine", func(t *testing.T) {
		onMachine(t, func(t *testing.T, s *site, _ *simNode) { in := s.start(); test(t, s, in, in) })
	})
	t.Run("cluster", func(t *testing.T) { onCluster(t, test) })
}

func TestLostSandboxLeavesASnapshotAndIsNeverRolledBack(t *testing.T) {
	for name, notice := range map[string]func(*site, *instance, string){
		"by the node's news": func(s *site, _ *instance, _ string) { s.with(s.nodes[control.LocalNode].announce) },
		"by a request":       func(_ *site, in *instance, id string) { wantError(in.t, in.write(id, 3), sandbox.ErrNotFound, id) },
		"by a pause": func(_ *site, in *instance, id string) {
			wantError(in.t, in.Pause(in.ctx, team, id, true), sandbox.ErrNotFound, "lost")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onMachine(t, func(t *testing.T, s *site, node *simNode) {
				in := s.start()
				id := in.create()
				in.pause(id)
				must(t, in.connect(id))
				must(t, in.write(id, 2))
				route, err := in.Route(in.ctx, id)
				must(t, err)
				synctest.Wait()
				s.with(func() { node.end(id) })
				notice(s, in, id)
				<-route.Context().Done()

				wantError(t, in.connect(id), sandbox.ErrNotFound, id)
				in.wantLog(id, in.snapshots()[0].ID())
				in.wantWhole(in.createFrom(in.snapshots()[0]), 1)
				s.wantNoLeak(in)
			})
		})
	}
}

func TestPressurePausesUntilTheNextRequest(t *testing.T) {
	onMachine(t, func(t *testing.T, s *site, node *simNode) {
		in := s.start()
		id, forgotten := in.create(), in.create(lifecycle(time.Minute, sandbox.Lifecycle{}))
		deadline := in.get(id).Deadline
		s.with(func() {
			node.runs[id].pressed, node.runs[forgotten].pressed = true, true
			node.announce()
		})
		pass(aWhile)
		s.with(func() { wantEqual(t, len(s.runs), 0) })
		in.wantWhole(id, 1)
		wantEqual(t, in.get(id).Deadline, deadline)
		pass(time.Minute)
		in.wantState(forgotten, gone)
		s.wantNoLeak(in)
	})
}

func TestShutdownSavesAndTheNextStartBringsBack(t *testing.T) {
	onMachine(t, func(t *testing.T, s *site, node *simNode) {
		in := s.start()
		id, expiring, pausing := in.create(), in.create(lifecycle(time.Minute, sandbox.Lifecycle{})), in.create(lifecycle(time.Minute, autoPause))
		_, err := in.StartHidden(in.ctx, team, sandbox.Source{Image: image}, sandbox.Spec{Timeout: time.Hour})
		must(t, err)
		must(t, in.shutDown())
		s.with(func() { wantEqual(t, len(s.runs), 0) })
		pass(2 * time.Minute)

		// With no room at first, it is brought back as soon as there is some.
		s.with(func() { node.slots = 0 })
		in = s.start()
		in.wantState(expiring, gone)
		s.with(func() { node.slots = 10 })
		pass(time.Minute)
		in.wantState(id, sandbox.StateRunning)
		in.wantWhole(id, 1)
		in.wantState(pausing, sandbox.StatePaused)

		must(t, in.shutDown())
		s.with(func() { node.failStart = failure(connect.CodeDataLoss, "damaged") })
		in = s.start()
		wantEqual(t, in.get(id).Phase, sandbox.Paused)
		s.wantNoLeak(in)
	})
}

func TestAdoptedRunsGetTheirPolicyAndBuildsEnd(t *testing.T) {
	onMachine(t, func(t *testing.T, s *site, node *simNode) {
		in := s.start()
		id := in.create(func(s *sandbox.Settings) { s.Network.Egress.Allow = []string{"a.test"} })
		_, err := in.StartHidden(in.ctx, team, sandbox.Source{Image: image}, sandbox.Spec{Timeout: time.Hour})
		must(t, err)
		in.crash()
		s.with(func() { node.runs[id].policy, node.runs[id].adopted = nil, true })
		in = s.start()
		s.with(func() {
			wantEqual(t, node.runs[id].policy.GetAllowDomains(), []string{"a.test"})
			wantEqual(t, len(s.runs), 1)
		})
		s.wantNoLeak(in)
	})
}

func TestQuotas(t *testing.T) {
	onMachine(t, func(t *testing.T, s *site, _ *simNode) {
		in := s.start()
		must(t, in.store.SetQuota(in.ctx, team, sandbox.Quota{Running: 2, Lifetime: 2 * time.Hour}))
		paused, id := in.create(), in.create()
		in.pause(paused)
		forks, err := in.Fork(in.ctx, team, id, 2, time.Hour)
		must(t, err)
		in.wantWhole(forks[0].Sandbox.ID, 1)
		wantError(t, forks[1].Err, sandbox.ErrQuota, "quota")
		wantError(t, in.connect(paused), sandbox.ErrQuota, "2 running")
		must(t, in.SetTimeout(in.ctx, team, id, 9*time.Hour))
		wantEqual(t, in.get(id).Deadline.Sub(in.get(id).StartedAt), 2*time.Hour)
		wantError(t, in.Kill(in.ctx, "another team", id), sandbox.ErrNotFound, id)
		s.wantNoLeak(in)
	})
}

func TestIdempotencyKeyLastsADayOverRestarts(t *testing.T) {
	onMachine(t, func(t *testing.T, s *site, _ *simNode) {
		calls := 0
		count := func(context.Context) (string, error) { calls++; return "", nil }
		for _, step := range []struct {
			after time.Duration
			calls int
		}{{0, 1}, {24*time.Hour - time.Second, 1}, {time.Second, 2}} {
			pass(step.after)
			in := s.start()
			_, err := in.once("key", count)
			must(t, err)
			wantEqual(t, calls, step.calls)
			_, err = in.Once(in.ctx, team, "key", "another request", nil)
			wantError(t, err, sandbox.ErrKeyMismatch, "")
			in.crash()
		}
	})
}
