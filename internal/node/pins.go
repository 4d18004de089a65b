package node

import (
	"maps"
	"slices"
	"sync"

	"hutch/internal/blob"
)

// pins counts the uses of images and runtimes that no manifest shows yet.
// Their keys are hashes, so one map serves both.
type pins struct {
	mu    sync.Mutex
	count map[string]int
	// seen has every key that was pinned at any time during a collection.
	seen map[string]bool

	// collecting lets one collection run at a time. It is taken before mu.
	collecting sync.Mutex
}

func (p *pins) hold(base blob.Base) (release func()) {
	p.add(base, 1)
	return func() { p.add(base, -1) }
}

func (p *pins) add(base blob.Base, uses int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count == nil {
		p.count = map[string]int{}
	}
	for _, key := range []string{base.Image, base.Runtime} {
		if p.count[key] += uses; p.count[key] == 0 {
			delete(p.count, key)
		}
		if p.seen != nil {
			p.seen[key] = true
		}
	}
}

func (p *pins) keys() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.count))
}

func (p *pins) has(key string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.count[key] > 0
}

// watch begins a collection. Until end, removeUnused runs remove only for a key
// that has not been pinned since: a reference that moves from a guest to a
// state, or back, while manifests are read would be missed otherwise.
func (p *pins) watch() (removeUnused func(key string, remove func() error) error, end func()) {
	p.collecting.Lock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen = map[string]bool{}
	removeUnused = func(key string, remove func() error) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.seen[key] || p.count[key] > 0 {
			return nil
		}
		return remove()
	}
	return removeUnused, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.seen = nil
		p.collecting.Unlock()
	}
}
