package control_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"modernc.org/sqlite"

	"hutch/internal/control"
	"hutch/internal/sandbox"
)

// A transition is run by an instance that dies, and then again by one that lives.
type transition struct {
	// prepare may be nil. Before it, the sandbox runs and holds 1 and 2, of which 1 is saved.
	prepare func(in *instance, id string)
	call    func(ctx context.Context, in *instance, id string) (string, error)
	// between are the states that the sandbox may be in before the call is repeated.
	between []sandbox.State
	check   func(in *instance, id, result string)
	// sandboxes and snapshots count what the team must end with.
	sandboxes, snapshots int
}

var (
	staysRunning = []sandbox.State{sandbox.StateRunning}
	eitherState  = []sandbox.State{sandbox.StateRunning, sandbox.StatePaused}
)

func wantPausedWhole(in *instance, id, _ string) {
	in.wantState(id, sandbox.StatePaused)
	must(in.t, in.connect(id))
	in.wantWhole(id, 1, 2)
}

func wantRunningWhole(in *instance, id, _ string) { in.wantWhole(id, 1, 2) }
func wantGone(in *instance, id, _ string)         { in.wantState(id, gone) }

func kill(ctx context.Context, in *instance, id string) (string, error) {
	return "", in.Kill(ctx, team, id)
}

// reachDeadline ignores a refusal, since a repeat may find the deadline acted on.
func reachDeadline(ctx context.Context, in *instance, id string) (string, error) {
	_ = in.SetTimeout(ctx, team, id, time.Second)
	pass(time.Second)
	return "", nil
}

var transitions = map[string]transition{
	"create": {
		call: func(ctx context.Context, in *instance, _ string) (string, error) {
			sb, err := in.Create(ctx, team, "base", sandbox.Settings{Timeout: time.Hour})
			if err != nil {
				return "", err
			}
			return sb.ID, nil
		},
		between: staysRunning, sandboxes: 2,
		check: func(in *instance, _, created string) { in.wantWhole(created) },
	},
	"pause": {
		call: func(ctx context.Context, in *instance, id string) (string, error) {
			return "", in.Pause(ctx, team, id, true)
		},
		between: eitherState, sandboxes: 1, check: wantPausedWhole,
	},
	"resume": {
		prepare: (*instance).pause,
		call: func(ctx context.Context, in *instance, id string) (string, error) {
			_, err := in.Resume(ctx, team, id, time.Hour, control.ResumeOptions{})
			return "", err
		},
		between: eitherState, sandboxes: 1, check: wantRunningWhole,
	},
	"snapshot": {
		call: func(ctx context.Context, in *instance, id string) (string, error) {
			_, err := in.Snapshot(ctx, team, id, "", true)
			return "", err
		},
		between: staysRunning, sandboxes: 2, snapshots: 1,
		check: func(in *instance, _, _ string) { in.wantWhole(in.createFrom(in.snapshots()[0]), 1, 2) },
	},
	"fork": {
		call: func(ctx context.Context, in *instance, id string) (string, error) {
			forks, err := in.Fork(ctx, team, id, 2, time.Hour)
			for _, fork := range forks {
				if fork.Err != nil {
					return "", fork.Err
				}
			}
			return "", err
		},
		between: staysRunning, sandboxes: 3,
		check: func(in *instance, _, _ string) {
			for _, sb := range in.list() {
				in.wantWhole(sb.ID, 1, 2)
			}
		},
	},
	"network": {
		call: func(ctx context.Context, in *instance, id string) (string, error) {
			return "", in.SetEgress(ctx, team, id, sandbox.Egress{Allow: []string{"a.test"}})
		},
		between: staysRunning, sandboxes: 1, check: wantRunningWhole,
	},
	"kill":               {call: kill, between: []sandbox.State{sandbox.StateRunning, gone}, check: wantGone},
	"kill while paused":  {prepare: (*instance).pause, call: kill, between: []sandbox.State{sandbox.StatePaused, gone}, check: wantGone},
	"kill at a deadline": {call: reachDeadline, between: []sandbox.State{sandbox.StateRunning, gone}, check: wantGone},
	"pause at a deadline": {
		prepare: func(in *instance, id string) {
			in.pause(id)
			_, err := in.Resume(in.ctx, team, id, time.Hour, control.ResumeOptions{AutoPause: new(true)})
			must(in.t, err)
		},
		call: reachDeadline, between: eitherState, sandboxes: 1, check: wantPausedWhole,
	},
}

// A fuse burns down by one at each write to the store, and on both ways of each
// call to a node. At zero its instance is dead.
type fuse struct {
	left   atomic.Int64
	victim *instance
}

func (f *fuse) burn() error {
	if f.left.Add(-1) < 0 {
		f.victim.dead.Store(true)
		return errCut
	}
	return nil
}

// fuses has the fuse of each site's directory, for the triggers to find.
var fuses sync.Map

func init() {
	sqlite.MustRegisterScalarFunction("burn", 1, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		if f, lit := fuses.Load(args[0]); lit {
			return nil, f.(*fuse).burn()
		}
		return nil, nil
	})
}

// light returns a function that ends the victim, and reports whether the fuse had.
func (s *site) light(victim *instance, steps int) (end func() (blown bool)) {
	db, err := sql.Open("sqlite", filepath.Join(s.dir, "hutch.db"))
	must(s.t, err)
	defer db.Close()
	var triggers string
	for _, table := range []string{"sandboxes", "states", "requests"} {
		for _, verb := range []string{"INSERT", "UPDATE", "DELETE"} {
			triggers += fmt.Sprintf("CREATE TRIGGER %s_%s BEFORE %[2]s ON %[1]s BEGIN SELECT burn('%[3]s'); END;", table, verb, s.dir)
		}
	}
	_, err = db.Exec("PRAGMA synchronous = OFF; BEGIN;" + triggers + "COMMIT")
	must(s.t, err)
	f := &fuse{victim: victim}
	f.left.Store(int64(steps))
	fuses.Store(s.dir, f)
	s.intercept(func(_ *instance, _, call string, _ bool) error {
		if call == "Status" || call == "List" {
			return nil
		}
		return f.burn()
	})
	return func() bool {
		synctest.Wait()
		blown := f.left.Load() < 0
		victim.crash()
		fuses.Delete(s.dir)
		s.heal()
		return blown
	}
}

// atEveryStep runs a test with ever longer fuses, until one outlasts it.
func atEveryStep(t *testing.T, alone bool, test func(t *testing.T, s *site, in *instance, id string, steps int) (blown bool)) {
	t.Parallel()
	steps := 0
	for blown := true; blown; steps++ {
		synctest.Test(t, func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Logf("the crash came after %d steps", steps)
				}
			}()
			s := newSite(t, "")
			var in *instance
			if s.alone = alone; alone {
				s.addNode(control.LocalNode)
				in = s.start()
			} else {
				var other *instance
				in, other = s.startCluster()
				must(t, other.shutDown())
			}
			id := in.create()
			in.pause(id)
			must(t, in.connect(id))
			must(t, in.write(id, 2))
			synctest.Wait()
			blown = test(t, s, in, id, steps)
		})
	}
	t.Logf("crashed at each of %d steps", steps-1)
}

// successor gives an instance that has had the time to take over.
func (s *site) successor() *instance {
	in := s.start()
	if !s.alone {
		pass(aWhile)
	}
	return in
}

func TestCrashAtEveryStep(t *testing.T) {
	for where, alone := range map[string]bool{"machine": true, "cluster": false} {
		for name, tr := range transitions {
			t.Run(where+"/"+name, func(t *testing.T) { atEveryStep(t, alone, tr.crash) })
		}
	}
	t.Run("machine/shutdown", func(t *testing.T) {
		atEveryStep(t, true, func(_ *testing.T, s *site, in *instance, id string, steps int) bool {
			end := s.light(in, steps)
			_ = in.shutDown()
			defer s.wantRunningAlone(id, "")
			return end()
		})
	})
	t.Run("cluster/move", func(t *testing.T) {
		atEveryStep(t, false, func(t *testing.T, s *site, in *instance, id string, steps int) bool {
			drained, end := in.get(id).NodeID, s.light(in, steps)
			must(t, in.SetDraining(in.ctx, drained, true))
			defer s.wantRunningAlone(id, drained)
			return end()
		})
	})
	t.Run("machine/loss", func(t *testing.T) {
		atEveryStep(t, true, func(t *testing.T, s *site, in *instance, id string, steps int) bool {
			end := s.light(in, steps)
			s.with(func() { s.nodes[control.LocalNode].end(id) })
			pass(aWhile)
			blown, in := end(), s.successor()
			wantEqual(t, len(in.list()), 0)
			wantEqual(t, len(in.snapshots()), 1)
			in.wantWhole(in.createFrom(in.snapshots()[0]), 1)
			s.wantNoLeak(in)
			return blown
		})
	})
}

func (s *site) wantRunningAlone(id, notOn string) {
	in := s.successor()
	if sb := in.get(id); sb.Phase != sandbox.Running || sb.NodeID == notOn {
		s.t.Fatalf("the sandbox is %s on %s", sb.Phase, sb.NodeID)
	}
	in.wantWhole(id, 1, 2)
	s.wantNoLeak(in)
}

func (tr transition) crash(t *testing.T, s *site, in *instance, id string, steps int) bool {
	if tr.prepare != nil {
		tr.prepare(in, id)
		synctest.Wait()
	}
	call := func(ctx context.Context) (string, error) { return tr.call(ctx, in, id) }
	end := s.light(in, steps)
	first, firstErr := in.once("key", call)
	blown := end()

	// The successor puts all in order with no request to prompt it.
	in = s.successor()
	if state := in.stateOf(id); !slices.Contains(tr.between, state) {
		t.Fatalf("after the crash the sandbox is %s", state)
	}
	running := 0
	for _, sb := range in.list() {
		if !sb.Phase.Settled() {
			t.Fatalf("a sandbox is left %s", sb.Phase)
		}
		if sb.Phase == sandbox.Running {
			running++
			s.with(func() {
				if run := s.runs[sb.ID][0]; run.frozen || !slices.Equal(run.policy.AllowDomains, sb.Network.Egress.Allow) {
					t.Fatalf("a run is left as %+v", run)
				}
			})
		}
	}
	s.with(func() { wantEqual(t, len(s.runs), running) })

	result, err := in.once("key", call)
	must(t, err)
	if firstErr == nil {
		wantEqual(t, result, first)
	}
	tr.check(in, id, result)
	wantEqual(t, [2]int{len(in.list()), len(in.snapshots())}, [2]int{tr.sandboxes, tr.snapshots})
	s.wantNoLeak(in)
	return blown
}
