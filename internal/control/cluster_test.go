package control_test

import (
	"context"
	"database/sql"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"hutch/internal/sandbox"
)

func (in *instance) wantNode(id string, want sandbox.NodeState) {
	in.t.Helper()
	nodes, err := in.Nodes(in.ctx)
	must(in.t, err)
	wantEqual(in.t, nodes[slices.IndexFunc(nodes, func(n sandbox.NodeReport) bool { return n.ID == id })].State, want)
}

// stall holds an instance's next call of a kind, on its way there or back, until release.
func (s *site) stall(who *instance, kind string, onWayBack bool) (release func()) {
	var caught atomic.Bool
	released := make(chan struct{})
	s.intercept(func(in *instance, _, call string, back bool) error {
		if in == who && call == kind && back == onWayBack && caught.CompareAndSwap(false, true) {
			in.await(released)
		}
		return nil
	})
	return func() { close(released) }
}

// await also ends with the test, so that a failure is reported instead of hanging.
func (in *instance) await(closed <-chan struct{}) {
	select {
	case <-closed:
	case <-in.ctx.Done():
	}
}

func inBackground(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return done
}

func TestRoutesStayRightAcrossInstances(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create(lifecycle(time.Hour, sandbox.Lifecycle{AutoPause: true, AutoResume: true}))
		started, err := b.JustStarted(b.ctx)
		must(t, err)
		wantEqual(t, started, []string{id})
		stream, err := b.Route(b.ctx, id)
		must(t, err)

		// No time passes, so no round helps b.
		a.pause(id)
		must(t, a.connect(id))
		must(t, b.write(id, 2))
		_, err = stream.Dial(b.ctx, 80)
		wantError(t, err, sandbox.ErrNotFound, id)
		a.pause(id)
		b.wantWhole(id, 1, 2)
		a.wantWhole(id, 1, 2)

		stream, err = b.Route(b.ctx, id)
		must(t, err)
		must(t, a.Kill(a.ctx, team, id))
		_, err = stream.Dial(b.ctx, 80)
		wantError(t, err, sandbox.ErrNotFound, id)
		wantEqual(t, stream.Context().Err() != nil, true)

		// A deadline is kept as the last instance set it, also once that is gone.
		id = a.create(lifecycle(time.Minute, sandbox.Lifecycle{}))
		pass(aWhile)
		must(t, b.SetTimeout(b.ctx, team, id, 2*time.Minute))
		b.crash()
		pass(2*time.Minute - time.Second)
		a.wantState(id, sandbox.StateRunning)
		pass(time.Second + aWhile)
		a.wantState(id, gone)
	})
}

func TestLivingInstanceKeepsItsWork(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		build, err := a.StartHidden(a.ctx, team, sandbox.Source{Image: image}, sandbox.Spec{Timeout: time.Hour})
		must(t, err)
		release := s.stall(a, "Checkpoint", false)
		snapshot := inBackground(func() error { _, err := a.Snapshot(a.ctx, team, id, "", true); return err })
		paused := inBackground(func() error { return b.Pause(b.ctx, team, id, true) })
		pass(2 * time.Minute)
		release()
		must(t, <-snapshot)
		must(t, <-paused)
		must(t, build.Context().Err())

		a.crash()
		pass(aWhile)
		wantEqual(t, s.runCounts(), [3]int{})
		s.wantNoLeak(b)
	})
}

func TestRetryOnAnotherInstanceGetsTheOneSandbox(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		create := func(in *instance) func() error {
			return func() error {
				_, err := in.once("key", func(ctx context.Context) (string, error) { return transitions["create"].call(ctx, in, "") })
				return err
			}
		}
		release := s.stall(a, "Start", true)
		first := inBackground(create(a))
		wantError(t, create(b)(), sandbox.ErrKeyInProgress, "")
		a.dead.Store(true)
		must(t, a.store.Close())
		must(t, create(b)())
		release()
		wantEqual(t, <-first != nil, true)
		wantEqual(t, len(b.list()), 1)
		s.wantNoLeak(b)
	})
}

func TestLateCallsUndoNothing(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		// a thaws late, when b's pause has frozen the run and saved it.
		id := a.create()
		thaw, checkpoint := make(chan struct{}), make(chan struct{})
		s.intercept(func(in *instance, _, call string, back bool) error {
			switch {
			case in == a && call == "Checkpoint" && back:
				return errCut
			case in == a && call == "Thaw" && !back:
				in.await(thaw)
			case in == b && call == "Checkpoint" && back:
				in.await(checkpoint)
			}
			return nil
		})
		failed := inBackground(func() error { return a.Pause(a.ctx, team, id, true) })
		paused := inBackground(func() error { return b.Pause(b.ctx, team, id, true) })
		close(thaw)
		wantError(t, <-failed, sandbox.ErrUnavailable, "goes on running")
		s.with(func() { wantEqual(t, s.runs[id][0].frozen, true) })
		close(checkpoint)
		must(t, <-paused)
		s.wantNoLeak(a)
	})
}

func TestLateStartRunsNothing(t *testing.T) {
	lose := func(s *site, kind string) {
		s.intercept(func(_ *instance, _, call string, _ bool) error {
			if call == kind {
				return errCut
			}
			return nil
		})
	}
	for name, meanwhile := range map[string]func(s *site, b *instance, id string, home *simNode){
		"the node has restarted": func(s *site, b *instance, id string, home *simNode) {
			must(s.t, b.SetDraining(b.ctx, home.id, true))
			pass(aWhile)
			b.wantWhole(id, 1)
			s.with(home.restart)
		},
		"the node was full, and hears no Stop": func(s *site, b *instance, id string, home *simNode) {
			s.with(func() { home.slots = 0 })
			lose(s, "Stop")
			pass(aWhile)
			b.wantWhole(id, 1)
			s.with(func() { home.slots = 1 })
		},
		"the sandbox was just killed": func(s *site, b *instance, id string, _ *simNode) {
			must(s.t, b.Kill(b.ctx, team, id))
		},
		"the sandbox was killed long ago": func(s *site, b *instance, id string, _ *simNode) {
			must(s.t, b.Kill(b.ctx, team, id))
			pass(2 * ticketLife)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onCluster(t, func(t *testing.T, s *site, a, b *instance) {
				id := a.create()
				a.pause(id)
				release := s.stall(a, "Start", false)
				late := inBackground(func() error { return a.connect(id) })
				home := s.nodes[b.get(id).NodeID]
				must(t, a.store.Close())
				// A node's cache may keep a state that is deleted.
				lose(s, "DeleteState")
				meanwhile(s, b, id, home)
				release()
				wantEqual(t, <-late != nil, true)
				s.with(func() { wantEqual(t, len(home.runs), 0) })
			})
		})
	}
}

func TestStartFollowsTheRestartOfItsNodeAtOnce(t *testing.T) {
	onCluster(t, func(_ *testing.T, s *site, a, _ *instance) {
		pass(aWhile + time.Second)
		for _, node := range s.nodes {
			s.with(node.restart)
		}
		a.create()
		s.wantNoLeak(a)
	})
}

func TestCutOffNodeIsWaitedFor(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		node := a.get(id).NodeID
		s.cut(node)
		written := inBackground(func() error { return a.write(id, 2) })
		pass(aWhile)
		a.wantNode(node, sandbox.NodeSilent)
		wantError(t, b.Pause(b.ctx, team, id, true), sandbox.ErrUnavailable, "does not answer")
		if a.get(b.create()).NodeID == node {
			t.Fatal("a silent node was chosen")
		}
		s.heal()
		must(t, <-written)

		// It is not lost while one instance hears it, nor while no node at all is heard.
		s.cut(node, a)
		pass(2 * lostAfter)
		b.wantWhole(id, 1, 2)
		s.intercept(func(*instance, string, string, bool) error { return errCut })
		pass(2 * lostAfter)
		// The nodes do not all come back in the same moment.
		s.cut(node)
		pass(aWhile)
		s.heal()
		pass(aWhile)
		a.wantWhole(id, 1, 2)
		s.wantNoLeak(a)
	})
}

func TestLostNodeAndItsReturn(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		s.set(func(n *simNode) { n.slots = 0 }, "n2", "n3")
		running, paused, killed := a.create(), a.create(), a.create()
		for _, id := range []string{running, paused} {
			a.pause(id)
		}
		must(t, a.connect(running))
		must(t, a.write(running, 2))
		stream, err := b.Route(b.ctx, running)
		must(t, err)
		s.set(func(n *simNode) { n.slots = 1000 }, "n2", "n3")

		s.cut("n1")
		wantError(t, b.Kill(b.ctx, team, killed), sandbox.ErrUnavailable, "")
		must(t, b.connect(paused))
		b.wantWhole(paused, 1)
		pass(lostAfter / 2)
		b.wantState(running, sandbox.StateRunning)

		pass(lostAfter/2 + aWhile)
		b.wantNode("n1", sandbox.NodeLost)
		b.wantState(running, gone)
		wantEqual(t, stream.Context().Err() != nil, true)
		b.wantLog(running, "n1, stopped answering")
		b.wantWhole(b.createFrom(b.snapshots()[0]), 1)

		s.heal()
		pass(aWhile)
		wantEqual(t, s.runCounts()[0], 0)
		a.wantNode("n1", sandbox.NodeReady)
		wantEqual(t, a.get(a.create()).NodeID, "n1")
		a.wantState(running, gone)
		s.wantNoLeak(a)
	})
}

// cutAfter parts a node from all instances as soon as it has served a call of a kind.
func (s *site) cutAfter(kind string) {
	s.intercept(func(_ *instance, node, call string, back bool) error {
		if call == kind && back {
			s.cut(node)
			return errCut
		}
		return nil
	})
}

// A simulated node kills nothing by itself, like one whose process is down.
func TestUnansweredResumeNeverRunsTwice(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		a.pause(id)
		s.cutAfter("Start")
		wantError(t, a.connect(id), sandbox.ErrUnavailable, "cut")
		pass(lostAfter / 2)
		wantError(t, b.connect(id), sandbox.ErrUnavailable, "does not answer")
		s.heal()
		pass(aWhile)
		b.wantState(id, sandbox.StatePaused)

		s.cutAfter("Start")
		wantError(t, a.connect(id), sandbox.ErrUnavailable, "cut")
		pass(lostAfter + aWhile)
		wantError(t, b.connect(id), sandbox.ErrNotFound, id)
		b.wantLog(id, "stopped answering")
		b.wantWhole(b.createFrom(b.snapshots()[0]), 1)
		s.heal()
		pass(aWhile)
		s.wantNoLeak(a)
	})
}

func TestSandboxOutlivesANodeThatCannotBeRunningIt(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		s.intercept(func(_ *instance, node, call string, _ bool) error {
			if call == "Stop" {
				s.cut(node)
				return errCut
			}
			return nil
		})
		wantError(t, a.Pause(a.ctx, team, id, true), sandbox.ErrUnavailable, "cut")
		pass(lostAfter + aWhile)
		must(t, b.connect(id))
		b.wantWhole(id, 1)
		s.heal()
		pass(aWhile)

		b.pause(id)
		s.cutAfter("Fetch")
		must(t, b.connect(id))
		b.wantWhole(id, 1)
		s.heal()
		pass(aWhile)
		s.wantNoLeak(a)
	})
}

func TestRefusedResumePassesOverANodeThatHasJustGone(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		a.pause(id)
		home := a.get(id).NodeID
		others := othersThan(home)
		// No time passes, so no status tells of either.
		s.with(func() { s.nodes[home].slots = 0 })
		s.cut(others[0])
		must(t, b.connect(id))
		wantEqual(t, b.get(id).NodeID, others[1])
		b.wantWhole(id, 1)
		s.heal()
		pass(aWhile)
		s.wantNoLeak(a)
	})
}

func TestUnansweredMoveIsNotRolledBack(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		s.cutAfter("Start")
		must(t, a.SetDraining(a.ctx, a.get(id).NodeID, true))
		pass(aWhile)
		// Its processes work on behind the cut.
		s.with(func() { s.runs[id][0].guest = guest{[]int{1, 2}, []int{1, 2}} })
		held := inBackground(func() error { return b.write(id, 3) })
		s.heal()
		must(t, <-held)
		a.wantWhole(id, 1, 2, 3)
		s.wantNoLeak(a)
	})
}

func TestPauseThatOutlastsItsCallSaysSo(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		release := s.stall(a, "Checkpoint", false)
		paused := inBackground(func() error { return a.Pause(a.ctx, team, id, true) })
		pass(16 * time.Minute)
		release()
		err := <-paused
		pass(aWhile)
		b.wantState(id, sandbox.StatePaused)
		wantError(t, err, sandbox.ErrUnavailable, "is still being saved")
		s.wantNoLeak(a)
	})
}

func TestOperatorDeclaresANodeLost(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		node := a.get(id).NodeID
		wantError(t, b.DeclareLost(b.ctx, node), sandbox.ErrConflict, "answers")
		s.cut(node)
		must(t, b.DeclareLost(b.ctx, node))
		pass(aWhile)
		a.wantState(id, gone)
		wantError(t, a.Join(a.ctx, "Not a name", "x:1"), sandbox.ErrInvalid, "cannot name a node")
	})
}

func TestNodeKeepsItsSandboxesAtANewAddress(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		node := a.get(id).NodeID
		wantError(t, b.Join(b.ctx, node, "elsewhere:1"), sandbox.ErrConflict, "still answers")
		s.cut(node)
		must(t, b.Join(b.ctx, node, "elsewhere:1"))
		s.heal()
		pass(2 * lostAfter)
		a.wantWhole(id, 1)
		s.wantNoLeak(b)
	})
}

func TestDrainMovesSandboxesUnnoticed(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		before := a.get(id)
		streamA, errA := a.Route(a.ctx, id)
		streamB, errB := b.Route(b.ctx, id)
		must(t, errA)
		must(t, errB)

		// b acts on its own request before a hears of it.
		release := s.stall(b, "Start", true)
		must(t, b.SetDraining(b.ctx, before.NodeID, true))
		pass(aWhile)
		wantEqual(t, a.get(id).Phase, sandbox.Resuming)
		wantEqual(t, a.list()[0].State(), sandbox.StateRunning)
		held := []<-chan error{
			inBackground(func() error { return a.write(id, 2) }),
			inBackground(func() error { _, err := streamA.Dial(a.ctx, 80); return err }),
			inBackground(func() error { _, err := streamB.Dial(b.ctx, 80); return err }),
			inBackground(func() error { _, _, err := a.Connect(a.ctx, team, id, 0, true); return err }),
		}
		pass(time.Second)
		for _, done := range held {
			wantEqual(t, len(done), 0)
		}
		release()
		for _, done := range held {
			must(t, <-done)
		}
		after := a.get(id)
		b.wantWhole(id, 1, 2)
		wantEqual(t, []time.Time{after.StartedAt, after.Deadline}, []time.Time{before.StartedAt, before.Deadline})
		if after.NodeID == before.NodeID || a.get(a.create()).NodeID == before.NodeID {
			t.Fatal("the drained node still gets sandboxes")
		}
		must(t, streamA.Context().Err())
		must(t, streamB.Context().Err())
		s.wantNoLeak(a)
	})
}

func TestDrainThatCannotMoveLosesNothing(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		node := a.get(id).NodeID
		s.set(func(n *simNode) { n.failSave = diskFull }, node)
		must(t, a.SetDraining(a.ctx, node, true))
		pass(aWhile)
		must(t, b.write(id, 2))

		s.set(func(n *simNode) { n.slots = 0 }, othersThan(node)...)
		s.set(func(n *simNode) { n.failSave = nil }, node)
		pass(time.Minute)
		must(t, b.write(id, 3))
		wantEqual(t, a.get(id).NodeID, node)
		wantEqual(t, a.get(id).Run, 1)

		s.set(func(n *simNode) { n.slots = 10 }, othersThan(node)...)
		a.wantWhole(id, 1, 2, 3)
		wantEqual(t, a.get(id).NodeID != node, true)
		s.wantNoLeak(a)
	})
}

func TestRollingRestartLosesNothing(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		ids := []string{a.create(), b.create(), a.create(), b.create()}
		for i, node := range allNodes {
			s.set(func(n *simNode) { n.leaving = true }, node)
			wantEqual(t, s.runCounts()[i], 0)
			s.cut(node)
			must(t, a.shutDown())
			a, b = b, s.start()
			s.heal()
			s.set(func(n *simNode) { n.leaving = false }, node)
		}
		for _, id := range ids {
			b.wantWhole(id, 1)
		}
		s.wantNoLeak(a)
	})
}

func TestStoppingEverythingAtOnceLosesNothing(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		ids := []string{a.create(), b.create(), a.create(), b.create()}
		must(t, b.shutDown())
		s.with(func() {
			for _, n := range s.nodes {
				n.leaving = true
			}
		})
		a.AwaitLeavers(a.ctx)
		must(t, a.shutDown())
		s.with(func() { wantEqual(t, len(s.runs), 0) })

		s.set(func(n *simNode) { n.leaving = false }, allNodes...)
		a = s.start()
		for _, id := range ids {
			a.wantWhole(id, 1)
		}
		s.wantNoLeak(a)
	})
}

// setDatabaseAway has PostgreSQL drop all connections and refuse new ones, or accept them again.
func (s *site) setDatabaseAway(away bool) {
	address, err := url.Parse(s.url)
	must(s.t, err)
	name := address.Path[1:]
	address.Path = "/postgres"
	db, err := sql.Open("pgx", address.String())
	must(s.t, err)
	defer db.Close()
	_, err = db.Exec("ALTER DATABASE " + name + " ALLOW_CONNECTIONS " + map[bool]string{true: "false", false: "true"}[away])
	must(s.t, err)
	_, err = db.Exec("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = $1", name)
	must(s.t, err)
}

func TestDatabaseAway(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id, pausing, expiring := a.create(), a.create(), a.create(lifecycle(aWhile+time.Second, sandbox.Lifecycle{}))
		pass(aWhile)
		pause := func(in *instance) error {
			_, err := in.once("key", func(ctx context.Context) (string, error) { return "", in.Pause(ctx, team, pausing, true) })
			return err
		}
		release := s.stall(a, "Checkpoint", true)
		paused := inBackground(func() error { return pause(a) })
		s.setDatabaseAway(true)
		release()
		wantEqual(t, <-paused != nil, true)

		pass(aWhile)
		for number, in := range []*instance{a, b} {
			must(t, in.write(id, number+2))
			_, err := in.Create(in.ctx, team, "base", sandbox.Settings{})
			wantError(t, err, sandbox.ErrUnavailable, "database")
			wantError(t, in.Kill(in.ctx, team, id), sandbox.ErrUnavailable, "database")
			wantError(t, in.Healthy(in.ctx), sandbox.ErrUnavailable, "database")
		}

		s.setDatabaseAway(false)
		pass(aWhile)
		must(t, pause(b))
		must(t, b.connect(pausing))
		a.wantWhole(pausing, 1)
		b.wantWhole(id, 1, 2, 3)
		b.wantState(expiring, gone)
		s.wantNoLeak(b)
	})
}

func TestRepeatedForkGetsACopyThatTheDatabaseHeldUp(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		id := a.create()
		fork := func(in *instance) (string, error) {
			return in.once("key", func(ctx context.Context) (string, error) {
				forks, err := in.Fork(ctx, team, id, 1, time.Hour)
				if err != nil || forks[0].Err != nil {
					return "no copy", err
				}
				return forks[0].Sandbox.ID, nil
			})
		}
		release := s.stall(a, "Start", true)
		first := inBackground(func() error { _, err := fork(a); return err })
		s.setDatabaseAway(true)
		release()
		wantEqual(t, <-first != nil, true)
		s.setDatabaseAway(false)
		pass(aWhile)
		made, err := fork(b)
		must(t, err)
		b.wantWhole(made, 1)
		wantEqual(t, len(b.list()), 2)
		s.wantNoLeak(b)
	})
}

func TestResumesOutlastTheDatabase(t *testing.T) {
	onCluster(t, func(t *testing.T, s *site, a, b *instance) {
		recorded, unrecorded := a.create(), a.create()
		a.pause(recorded)
		a.pause(unrecorded)
		must(t, a.connect(recorded))
		release := s.stall(a, "Start", true)
		resumed := inBackground(func() error { return a.connect(unrecorded) })
		s.setDatabaseAway(true)
		release()
		wantEqual(t, <-resumed != nil, true)
		pass(2 * lostAfter)
		must(t, a.write(recorded, 2))

		s.setDatabaseAway(false)
		pass(aWhile)
		b.wantWhole(recorded, 1, 2)
		b.wantWhole(unrecorded, 1)
		s.wantNoLeak(b)
	})
}
