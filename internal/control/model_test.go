package control_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hutch/internal/sandbox"
)

// A model is all that users can tell of one sandbox.
type model struct {
	state sandbox.State
	guest
}

// A move is one call in a round.
type move struct {
	name string
	do   func(*instance) (string, error)
	// apply gives what the call does when it is alone, and its outcome.
	apply func(model) (model, string)

	outcome    string
	began, end int64
}

// These outcomes say that a call may or may not have taken effect, and that it did not.
const unsure, brokenOff = "unsure", "broken off"

func (m *move) String() string {
	return fmt.Sprintf("%s from %d to %d: %s", m.name, m.began, m.end, m.outcome)
}

func outcomeOf(result string, err error) string {
	switch {
	case err == nil:
		return result
	case errors.Is(err, sandbox.ErrUnavailable):
		return unsure
	case errors.Is(err, sandbox.ErrNotFound):
		return "not found"
	case errors.Is(err, sandbox.ErrConflict):
		return "conflict"
	default:
		return err.Error()
	}
}

// ifRunning models a call that a paused sandbox answers in the given way.
func ifRunning(paused string, apply func(*model) string) func(model) (model, string) {
	return func(m model) (model, string) {
		switch m.state {
		case gone:
			return m, "not found"
		case sandbox.StatePaused:
			return m, paused
		}
		outcome := apply(&m)
		return m, outcome
	}
}

// game plays rounds of concurrent calls on one sandbox after another.
type game struct {
	*site
	instances []*instance
	// mu guards random, which the wires use too.
	mu     sync.Mutex
	random *rand.Rand
	id     string
}

func (g *game) roll(n int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.random.IntN(n)
}

func (g *game) newMove() *move {
	id, number, flag := g.id, g.roll(1000), g.roll(4) > 0
	switch roll := g.roll(40); {
	case roll < 10:
		return &move{
			name: fmt.Sprint("write ", number),
			do: func(in *instance) (string, error) {
				if err := in.write(id, number); err != nil {
					return brokenOff, nil //nolint:nilerr // A write has no effect unless it succeeds.
				}
				return "ok", nil
			},
			apply: ifRunning(brokenOff, func(m *model) string {
				m.files, m.memory = append(slices.Clone(m.files), number), append(slices.Clone(m.memory), number)
				return "ok"
			}),
		}
	case roll < 18:
		return &move{
			name: fmt.Sprint("pause with memory ", flag),
			do:   func(in *instance) (string, error) { return "ok", in.Pause(in.ctx, team, id, flag) },
			apply: ifRunning("conflict", func(m *model) string {
				if m.state = sandbox.StatePaused; !flag {
					m.memory = nil
				}
				return "ok"
			}),
		}
	case roll < 28:
		return &move{
			name: fmt.Sprint("connect with memory ", flag),
			do: func(in *instance) (string, error) {
				_, resumed, err := in.Connect(in.ctx, team, id, 1000*time.Hour, !flag)
				return fmt.Sprint("resumed ", resumed), err
			},
			apply: func(m model) (model, string) {
				if m.state != sandbox.StatePaused {
					return ifRunning("", func(*model) string { return "resumed false" })(m)
				}
				if m.state = sandbox.StateRunning; !flag {
					m.memory = nil
				}
				return m, "resumed true"
			},
		}
	case roll < 31:
		return &move{
			name: "fork",
			do: func(in *instance) (string, error) {
				forks, err := in.Fork(in.ctx, team, id, 1, 5*time.Minute)
				if err != nil || forks[0].Err != nil {
					return "", cmp.Or(err, sandbox.ErrUnavailable)
				}
				var content string
				err = in.visit(forks[0].Sandbox.ID, func(g *guest) { content = fmt.Sprint(*g) })
				if err != nil {
					err = sandbox.ErrUnavailable
				}
				return content, err
			},
			apply: ifRunning("conflict", func(m *model) string { return fmt.Sprint(m.guest) }),
		}
	case roll < 33:
		return &move{
			name: "snapshot",
			do: func(in *instance) (string, error) {
				_, err := in.Snapshot(in.ctx, team, id, "name", flag)
				return "ok", err
			},
			apply: ifRunning("conflict", func(*model) string { return "ok" }),
		}
	case roll < 35:
		return &move{
			name:  "set the network",
			do:    func(in *instance) (string, error) { return "ok", in.SetEgress(in.ctx, team, id, sandbox.Egress{}) },
			apply: ifRunning("conflict", func(*model) string { return "ok" }),
		}
	case roll < 38:
		return &move{
			name: "get",
			do: func(in *instance) (string, error) {
				sb, err := in.Get(in.ctx, team, id)
				if err != nil {
					return "", err
				}
				return string(sb.State()), nil
			},
			apply: ifRunning("paused", func(*model) string { return "running" }),
		}
	default:
		return &move{
			name: "kill",
			do:   func(in *instance) (string, error) { return "ok", in.Kill(in.ctx, team, id) },
			apply: func(m model) (model, string) {
				if m.state == gone {
					return m, "not found"
				}
				return model{state: gone}, "ok"
			},
		}
	}
}

// explain gives the models that some order of the moves leads to, if in that order
// each has the outcome that it had, and none comes before one that ended before it began.
func explain(m model, moves []*move, killUnsure bool) (ends []model) {
	if len(moves) == 0 {
		return []model{m}
	}
	for i, first := range moves {
		if slices.ContainsFunc(moves, func(other *move) bool { return other.end < first.began }) {
			continue
		}
		rest := slices.Delete(slices.Clone(moves), i, i+1)
		next, outcome := first.apply(m)
		// A kill succeeds if it finishes one that failed.
		if first.outcome == outcome || first.outcome == unsure || killUnsure && first.name == "kill" && first.outcome == "ok" {
			ends = append(ends, explain(next, rest, killUnsure)...)
		}
		if first.outcome == unsure || first.outcome == brokenOff {
			ends = append(ends, explain(m, rest, killUnsure)...)
		}
	}
	return ends
}

// disturb slows every call and, in some rounds, arranges one fault. It returns the mending.
func (g *game) disturb(round *sync.WaitGroup) (fault string, mend func()) {
	fault = []string{"", "", "drain", "lost messages", "crash", "cut"}[g.roll(6)]
	victim, node := g.roll(len(g.instances)), "local"
	if !g.alone {
		node = fmt.Sprint("n", 1+g.roll(3))
	} else if fault == "drain" || fault == "cut" {
		fault = ""
	}
	in := g.instances[victim]
	g.intercept(func(from *instance, to, _ string, _ bool) error {
		time.Sleep(time.Duration(g.roll(3000)) * time.Microsecond)
		if fault == "lost messages" && g.roll(8) == 0 || fault == "cut" && from == in && to == node {
			return errCut
		}
		return nil
	})
	switch fault {
	case "drain":
		must(g.t, in.SetDraining(in.ctx, node, true))
	case "crash":
		round.Go(func() {
			time.Sleep(time.Duration(g.roll(20_000)) * time.Microsecond)
			in.crash()
		})
	}
	return fault, func() {
		g.heal()
		switch fault {
		case "":
			return
		case "drain":
			must(g.t, in.SetDraining(in.ctx, node, false))
		case "crash":
			g.instances[victim] = g.start()
		}
		pass(aWhile)
	}
}

func (g *game) playRound(possible []model) []model {
	var round sync.WaitGroup
	var clock atomic.Int64
	fault, mend := g.disturb(&round)
	moves := make([]*move, 2+g.roll(3))
	for i := range moves {
		m, in, delay := g.newMove(), g.instances[g.roll(len(g.instances))], time.Duration(g.roll(10_000))*time.Microsecond
		moves[i] = m
		round.Go(func() {
			time.Sleep(delay)
			m.began = clock.Add(1)
			m.outcome = outcomeOf(m.do(in))
			if m.end = clock.Add(1); m.outcome == unsure || in.dead.Load() {
				m.outcome, m.end = unsure, math.MaxInt64
			}
		})
	}
	round.Wait()
	mend()

	if (fault == "" || fault == "drain") && slices.ContainsFunc(moves, func(m *move) bool { return m.outcome == unsure }) {
		g.t.Fatalf("a call failed with no fault but %q: %q", fault, moves)
	}
	killUnsure := slices.ContainsFunc(moves, func(m *move) bool { return m.name == "kill" && m.outcome == unsure })
	var ends []model
	for _, m := range possible {
		ends = append(ends, explain(m, moves, killUnsure)...)
	}
	seen := g.observe()
	ends = slices.DeleteFunc(ends, func(m model) bool {
		return m.state != seen.state || m.state == sandbox.StateRunning && fmt.Sprint(m.guest) != fmt.Sprint(seen.guest)
	})
	if len(ends) == 0 {
		g.t.Fatalf("with the fault %q, no order of %q leads from %v to %v", fault, moves, possible, seen)
	}
	slices.SortFunc(ends, func(a, b model) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return slices.CompactFunc(ends, func(a, b model) bool { return fmt.Sprint(a) == fmt.Sprint(b) })
}

// observe wants every instance to agree, and only a running sandbox to have a run.
func (g *game) observe() (seen model) {
	seen.state = g.instances[0].stateOf(g.id)
	for _, in := range g.instances {
		err := in.visit(g.id, func(g *guest) { seen.guest = *g })
		if (err == nil) != (seen.state == sandbox.StateRunning) {
			g.t.Fatalf("a request to a sandbox that is %s gives %v", seen.state, err)
		}
	}
	g.with(func() {
		if runs := g.runs[g.id]; len(runs) > 0 && seen.state != sandbox.StateRunning {
			g.t.Fatalf("a sandbox that is %s has a run on %s", seen.state, runs[0].node.id)
		}
	})
	return seen
}

func (g *game) play(rounds int) {
	var possible []model
	for range rounds {
		if len(possible) == 0 || possible[0].state == gone {
			g.id = g.instances[0].create(lifecycle(1000*time.Hour, sandbox.Lifecycle{}))
			possible = []model{{sandbox.StateRunning, guest{[]int{1}, []int{1}}}}
		}
		possible = g.playRound(possible)
	}
	pass(aWhile)
	g.wantNoLeak(g.instances[0])
}

// TestModel wants concurrent calls to act as they would one at a time, in spite of
// faults. MODEL_SEEDS sets how many seeds it tries.
func TestModel(t *testing.T) {
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("MODEL_SEEDS"), "2"), 10, 64)
	must(t, err)
	for seed := range seeds {
		t.Run(fmt.Sprint("machine/", seed), func(t *testing.T) {
			t.Parallel()
			onMachine(t, func(_ *testing.T, s *site, _ *simNode) {
				(&game{site: s, instances: []*instance{s.start()}, random: rand.New(rand.NewPCG(seed, 0))}).play(100)
			})
		})
		t.Run(fmt.Sprint("cluster/", seed), func(t *testing.T) {
			onCluster(t, func(_ *testing.T, s *site, a, b *instance) {
				(&game{site: s, instances: []*instance{a, b}, random: rand.New(rand.NewPCG(seed, 1))}).play(60)
			})
		})
	}
}
