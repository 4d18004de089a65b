package process

import (
	"context"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/agent/output"
	"hutch/internal/gen/hutchv1"
)

// How long after its end a process is still found.
const (
	running   = time.Duration(0)
	lingering = 30 * time.Second
)

const (
	// memory is how long keys, and the output that they may come back for, are
	// kept. It covers noticing a dead link as well as waiting for a new one.
	memory = 2 * time.Minute

	maxKeySize = 128
)

// table knows the processes, and the calls that may be repeated.
type table struct {
	mu sync.Mutex
	// processes is in order of starting.
	processes []*process
	calls     map[string]*call
	sweepDue  bool
}

// call is what the attempts that share a key have done so far.
type call struct {
	// These are guarded by table.mu.
	attempts int
	lastUse  time.Time

	// turn guards the rest. It is a channel so that waiting can be given up.
	turn    chan struct{}
	process *process
	// from is where the first attempt's output began.
	from output.Offsets
	// detach ends the latest attempt's stream.
	detach func()
	// reached is how far the input has been written.
	reached uint64
}

func newTable() *table {
	return &table{calls: map[string]*call{}}
}

func (t *table) add(p *process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.processes = append(t.processes, p)
}

func (t *table) running() []*process {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.processes), func(p *process) bool { return p.endedFor(running) })
}

// find prefers a running process to an ended one, and a newer one to an older.
func (t *table) find(selector *hutchv1.ProcessSelector, within time.Duration) (*process, error) {
	if selector.GetSelector() == nil {
		return nil, failure(connect.CodeInvalidArgument, "name a process by its pid or its tag")
	}
	_, byTag := selector.GetSelector().(*hutchv1.ProcessSelector_Tag)
	matches := func(p *process) bool {
		if byTag {
			return p.tag != nil && *p.tag == selector.GetTag()
		}
		return int64(p.pid) == int64(selector.GetPid())
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, age := range []time.Duration{running, within} {
		for _, p := range slices.Backward(t.processes) {
			if matches(p) && !p.endedFor(age) {
				return p, nil
			}
		}
	}
	if byTag {
		return nil, failure(connect.CodeNotFound, "process with tag %q not found", selector.GetTag())
	}
	return nil, failure(connect.CodeNotFound, "process with pid %d not found", selector.GetPid())
}

// bind gives a call its process, unless an earlier attempt has.
func (t *table) bind(c *call, selector *hutchv1.ProcessSelector, within time.Duration) (err error) {
	if c.process == nil {
		c.process, err = t.find(selector, within)
	}
	return err
}

// openCall begins an attempt, which closeCall must end.
func (t *table) openCall(key string) (*call, error) {
	if len(key) > maxKeySize {
		return nil, failure(connect.CodeInvalidArgument, "a key is at most %d bytes", maxKeySize)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.calls[key]
	if c == nil {
		c = &call{turn: make(chan struct{}, 1)}
	}
	if key != "" {
		t.calls[key] = c
	}
	c.attempts++
	return c, nil
}

func (t *table) closeCall(c *call) {
	t.mu.Lock()
	c.attempts--
	c.lastUse = time.Now()
	if c.attempts == 0 {
		c.detach = nil
	}
	t.mu.Unlock()
	t.scheduleSweep()
}

// withCall runs a whole attempt in its turn.
func (t *table) withCall(ctx context.Context, key string, attempt func(*call) error) error {
	c, err := t.openCall(key)
	if err != nil {
		return err
	}
	defer t.closeCall(c)
	return c.inTurn(ctx, func() error { return attempt(c) })
}

func (c *call) inTurn(ctx context.Context, step func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
		return step()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *table) scheduleSweep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.sweepDue {
		t.sweepDue = true
		time.AfterFunc(memory, func() {
			if t.sweep() {
				t.scheduleSweep()
			}
		})
	}
}

// sweep forgets what is old, and reports whether time alone will age more.
func (t *table) sweep() (again bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweepDue = false

	wanted := map[*process]bool{}
	for key, c := range t.calls {
		switch {
		case c.attempts > 0:
		case time.Since(c.lastUse) >= memory:
			delete(t.calls, key)
		default:
			wanted[c.process], again = true, true
		}
	}
	t.processes = slices.DeleteFunc(t.processes, func(p *process) bool {
		if !p.endedFor(lingering) {
			again = again || p.endedFor(running)
			return false
		}
		return !wanted[p] && p.outputClosed() && p.log.Release()
	})
	return again
}
