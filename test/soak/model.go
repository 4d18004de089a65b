package soak

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	"hutch/test/harness"
)

// Files go to one directory on the disk, and to one in memory.
const (
	onDisk   = "/home/user/"
	inMemory = "/dev/shm/"
)

// A file is written once, under a name that is never used again.
type file struct {
	sum [sha256.Size]byte
	// unsure means that its write was not acknowledged in time, so it may be absent
	// or, if a checkpoint caught the guest writing it, cut short.
	unsure bool
}

// contents is what a sandbox or a snapshot must hold.
type contents struct {
	files map[string]file
	// witness says that the process that was left in the background still runs.
	witness bool
}

func (c contents) clone() contents { return contents{maps.Clone(c.files), c.witness} }

func (c *contents) dropMemory() {
	c.witness = false
	maps.DeleteFunc(c.files, func(path string, _ file) bool { return strings.HasPrefix(path, inMemory) })
}

type box struct {
	harness.Sandbox
	contents
	paused bool
	// from is the snapshot that it, or the source of its fork, was created from.
	from *snapshot
}

type snapshot struct {
	id string
	contents
}

// check compares a running sandbox with its model, and makes sure that it has a witness.
func (c *client) check(ctx context.Context, b *box) error {
	out, err := c.run(ctx, b, `shopt -s nullglob; sha256sum /dev/null `+onDisk+`soak-* `+inMemory+`soak-*
		read pid <`+inMemory+`witness && kill -0 $pid && echo witness; true`)
	if err != nil {
		return err
	}
	found := map[string]string{}
	for line := range strings.Lines(out) {
		sum, path, _ := strings.Cut(strings.TrimSpace(line), "  ")
		found[path] = sum
	}
	if witness := found[""] == "witness"; witness != b.witness {
		return fmt.Errorf("the background process runs: %t, want %t", witness, b.witness)
	}
	for path, f := range b.files {
		switch sum, there := found[path]; {
		case sum == fmt.Sprintf("%x", f.sum):
		case !f.unsure:
			return fmt.Errorf("the acknowledged %s has the sum %q, want %x", path, sum, f.sum)
		case there:
			c.add("sightings of an unacknowledged write that was cut short")
		}
	}
	for path := range found {
		if _, known := b.files[path]; !known && strings.Contains(path, "soak-") {
			return fmt.Errorf("%s is there, but was removed or never written", path)
		}
	}
	c.add("checks against the model")
	if !b.witness {
		b.witness = true
		_, err = c.run(ctx, b, `sleep infinity &>/dev/null & echo $! >`+inMemory+`witness`)
	}
	return err
}
