package interpreter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

var (
	errRestarted = errors.New("the context was restarted")
	errRemoved   = errors.New("the context was removed")
)

// A codeContext runs cells one at a time, in the order they came, in a kernel
// that it replaces when that dies.
type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`

	language *language
	dir      string
	claim    func() *claim

	turn chan struct{} // holds a token while someone has the kernel
	used atomic.Bool

	mu      sync.Mutex
	kernel  *kernel
	removed bool
}

func (c *codeContext) inTurn(ctx context.Context, do func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
		return do()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// execute runs a cell, and interrupts it if ctx ends. An error in the cell's own
// code goes to out and is no error here.
func (c *codeContext) execute(ctx context.Context, job cell, out output) error {
	return c.inTurn(ctx, func() error {
		c.used.Store(true)
		k, err := c.ensureKernel()
		if err != nil {
			return err
		}
		if err = k.follow(c.claim()); err == nil {
			err = k.run(ctx, job, out)
		}
		if errors.Is(err, errKernelDied) {
			c.stopKernel(err) // the caller has now been told
			return fmt.Errorf("%w; its variables are lost, and the next cell starts a new one", err)
		}
		return err
	})
}

// preload runs code unseen, unless the context is already in use.
func (c *codeContext) preload(ctx context.Context, code string) error {
	if c.used.Load() {
		return nil
	}
	return c.inTurn(ctx, func() error {
		if c.used.Load() {
			return nil
		}
		k, err := c.ensureKernel()
		if err != nil {
			return err
		}
		defer c.used.Store(true)
		return k.runUnseen(cell{Code: code})
	})
}

func (c *codeContext) catchUpIfIdle() {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	default:
		return
	}
	c.mu.Lock()
	k := c.kernel
	c.mu.Unlock()
	if k != nil {
		_ = k.follow(c.claim()) // the next cell tries again, and has someone to tell
	}
}

// restart does not wait for its turn to stop the kernel, because it is the way
// out of a cell that cannot be interrupted.
func (c *codeContext) restart(ctx context.Context) error {
	c.stopKernel(errRestarted)
	return c.inTurn(ctx, func() error {
		_, err := c.ensureKernel()
		return err
	})
}

func (c *codeContext) close() {
	c.mu.Lock()
	c.removed = true
	c.mu.Unlock()
	c.stopKernel(errRemoved)
}

// ensureKernel may give a kernel that has died since the last cell. The next
// cell must fail on it, rather than run as if its variables were still there.
func (c *codeContext) ensureKernel() (*kernel, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.removed {
		return nil, errRemoved
	}
	if c.kernel == nil {
		k, err := startKernel(c.language, c.dir, c.Cwd, c.claim())
		if err != nil {
			return nil, fmt.Errorf("the %s kernel did not start: %w", c.Language, err)
		}
		c.kernel = k
	}
	return c.kernel, nil
}

func (c *codeContext) stopKernel(why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kernel != nil {
		c.kernel.stop(why)
		c.kernel = nil
	}
}
