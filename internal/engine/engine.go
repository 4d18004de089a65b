// Package engine runs guests under gVisor: their processes, cgroups and
// checkpoints. It knows nothing of sandboxes, agents or where blobs are kept.
//
// A guest is one process of hutch-engine, in the build that it was started with
// (see package order). A guest outlives the server, and all there is to know
// of it lies in its directory, which is made first and removed last.
package engine

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// Engine holds the guests of one directory.
type Engine struct {
	dir     string
	blobs   readOnlyView
	cgroups cgroupTree
}

// Open prepares dir, which must be absolute, and this process's place in the cgroups.
// Images, builds and states must lie below blobDir.
func Open(dir, blobDir string) (*Engine, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	blobs, err := openReadOnlyView(blobDir)
	if err != nil {
		return nil, err
	}
	cgroups, err := openCgroupTree(dir)
	return &Engine{dir: dir, blobs: blobs, cgroups: cgroups}, err
}

// NewGuest makes the directory of a guest that is yet to start. output gets
// each line that it prints.
func (e *Engine) NewGuest(output func(line string)) (*Guest, error) {
	g := e.guest(strings.ToLower(rand.Text()), output)
	return g, os.Mkdir(g.Dir, 0o700)
}

// Leftovers names the guests that an earlier process made.
func (e *Engine) Leftovers() ([]string, error) {
	entries, err := os.ReadDir(e.dir)
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.Name()
	}
	return ids, err
}

// Adopt takes over a leftover guest, running or not. Done tells which.
func (e *Engine) Adopt(id string, output func(line string)) *Guest {
	g := e.guest(id, output)
	if errors.Join(g.loadRecord(), g.listen()) != nil {
		g.markDone()
	}
	return g
}

func (e *Engine) guest(id string, output func(string)) *Guest {
	return &Guest{ID: id, Dir: filepath.Join(e.dir, id), engine: e, output: output, done: make(chan struct{})}
}

// Close removes the engine's cgroup, unless guests are left in it.
func (e *Engine) Close() {
	e.cgroups.guests.removeIfEmpty()
	_ = e.blobs.mount.Close() // Nothing was written.
}
