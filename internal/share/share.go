// Package share divides something scarce, such as memory or connections, among
// holders that do not trust each other. What to do with one that is refused is left
// to the caller.
//
// There are no fixed parts, since the holders are not known ahead. Each may have
// three times what it leaves free: one alone gets three quarters, and however
// greedy the earlier ones were, the next finds room.
package share

import (
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

const heldPerFree = 3

// A Pool counts what its holders have. Holders may be nested: with a team and then
// one of its sandboxes, the sandbox has a share of the team's share.
type Pool struct {
	mu         sync.Mutex
	size, used int64
	held       map[holder]int64
}

type holder struct {
	depth int
	name  string
}

// NewPool returns a Pool that has size to give.
func NewPool(size int64) *Pool {
	return &Pool{size: size, held: map[holder]int64{}}
}

// Take reports whether the holder, named from the outermost in, got that much more.
func (p *Pool) Take(amount int64, names ...string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	free := p.size - p.used - amount
	for depth, name := range names {
		excess := p.held[holder{depth, name}] + amount - heldPerFree*free
		if excess > 0 {
			return false
		}
		// What this holder could still take is all that is free to those within it.
		free = -excess / (heldPerFree + 1)
	}
	p.add(amount, names)
	return true
}

// Give returns what was taken.
func (p *Pool) Give(amount int64, names ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(-amount, names)
}

func (p *Pool) add(amount int64, names []string) {
	p.used += amount
	for depth, name := range names {
		h := holder{depth, name}
		if p.held[h] += amount; p.held[h] == 0 {
			delete(p.held, h)
		}
	}
}

// Used is what all holders have together.
func (p *Pool) Used() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used
}

// Memory is the bytes that this process can count on: its container's, or the host's.
func Memory() int64 {
	size, _ := memlimit.FromSystem() // fails only on other systems
	if limit, err := memlimit.FromCgroup(); err == nil {
		size = min(size, limit)
	}
	return int64(size)
}

// Files is how many descriptors this process may have open.
func Files() int64 {
	var files unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // fails only for a bad pointer
	return int64(files.Cur)
}
