package soak

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"hutch/test/harness"
)

const (
	maxBoxes, maxSnapshots, maxFiles = 4, 2, 12
	lifetime                         = 24 * 60 * 60
)

// A user does one thing at a time to sandboxes of its own, so it knows what they hold.
type user struct {
	api       *client
	random    *rand.Rand
	boxes     []*box
	snapshots []*snapshot
	// setBack means that it has finished no step since the last disruption.
	setBack atomic.Bool
}

func (u *user) work(ctx context.Context, finish <-chan struct{}) error {
	for {
		select {
		case <-finish:
			return nil
		default:
			if err := u.step(ctx); err != nil {
				return err
			}
			u.setBack.Store(false)
		}
	}
}

func (u *user) step(ctx context.Context) error {
	if len(u.boxes) == 0 || len(u.boxes) < maxBoxes && u.random.IntN(10) == 0 {
		return u.create(ctx)
	}
	b := u.boxes[u.random.IntN(len(u.boxes))]
	name, act := "write", u.write
	switch roll := u.random.IntN(20); {
	case roll < 2:
		name, act = "kill", u.kill
	case b.paused:
		name, act = "resume", u.resume
	case roll < 8:
		name, act = "pause", u.pause
	case roll < 10 && len(u.boxes) < maxBoxes:
		name, act = "fork", u.fork
	case roll < 12:
		name, act = "snapshot", u.snapshot
	}
	if err := act(ctx, b); err != nil {
		return fmt.Errorf("%s %s: %w", name, b.ID, err)
	}
	if name != "write" {
		u.api.add(name, transitions)
	}
	return nil
}

func (u *user) create(ctx context.Context) error {
	if len(u.snapshots) > 0 && u.random.IntN(3) > 0 {
		return u.createFrom(ctx, u.snapshots[u.random.IntN(len(u.snapshots))])
	}
	return u.createFrom(ctx, nil)
}

func (u *user) createFrom(ctx context.Context, from *snapshot) error {
	b, template := &box{from: from, files: map[string]file{}}, "base"
	if from != nil {
		b.contents, template = from.clone(), from.id
	}
	err := u.api.control(ctx, "POST", "/v2/sandboxes", harness.Object{"templateID": template, "timeout": lifetime}, &b.Sandbox, http.StatusCreated)
	if err == nil {
		u.boxes = append(u.boxes, b)
		u.api.add("create", transitions)
		err = u.api.check(ctx, b)
	}
	if err != nil {
		return fmt.Errorf("create %s from %s: %w", b.ID, template, err)
	}
	return nil
}

// newFile gives the request that writes a file of 1 byte to 1 MiB.
func (u *user) newFile(b *box) (path string, f file, write request) {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], u.random.Uint64())
	content := make([]byte, 1+u.random.IntN(1<<u.random.IntN(21)))
	_, _ = rand.NewChaCha8(seed).Read(content)
	path = fmt.Sprintf("%ssoak-%x", []string{onDisk, onDisk, inMemory}[u.random.IntN(3)], seed[:8])
	return path, file{sum: sha256.Sum256(content)}, b.envd("/files?path="+path, "application/octet-stream", content)
}

func (u *user) write(ctx context.Context, b *box) error {
	path, f, write := u.newFile(b)
	if _, err := u.api.insist(ctx, write, http.StatusOK); err != nil {
		return err
	}
	b.files[path] = f
	u.api.add("acknowledged writes")
	if len(b.files) <= maxFiles {
		return nil
	}
	// A write that was broken off may yet land, so its file is only ever unsure.
	path = slices.Sorted(maps.Keys(b.files))[u.random.IntN(len(b.files))]
	if b.files[path].unsure {
		return nil
	}
	delete(b.files, path)
	_, err := u.api.run(ctx, b, "rm -f "+path)
	return err
}

// whileWriting makes a call with a write racing it. It returns what a copy that the
// call makes must hold.
func (u *user) whileWriting(ctx context.Context, b *box, call func() error) (contents, error) {
	path, f, write := u.newFile(b)
	delay, status := time.Duration(u.random.IntN(20_000)-10_000)*time.Microsecond, make(chan int)
	go func() {
		time.Sleep(delay)
		status <- u.api.send(ctx, write).status
	}()
	time.Sleep(-delay)
	err := call()

	b.files[path] = file{sum: f.sum, unsure: true}
	copied := b.clone()
	if <-status == http.StatusOK {
		b.files[path] = f
		u.api.add("acknowledged writes", "acknowledged writes that raced a transition")
	}
	return copied, err
}

func (u *user) pause(ctx context.Context, b *box) error {
	memory := u.random.IntN(5) > 0
	_, err := u.whileWriting(ctx, b, func() error {
		return u.api.control(ctx, "POST", "/sandboxes/"+b.ID+"/pause", harness.Object{"memory": memory}, nil, http.StatusNoContent)
	})
	if b.paused = true; !memory {
		b.dropMemory()
	}
	return err
}

func (u *user) resume(ctx context.Context, b *box) error {
	body := harness.Object{"timeout": lifetime}
	if u.random.IntN(8) == 0 {
		body["memory"] = false
		b.dropMemory()
	}
	if err := u.api.control(ctx, "POST", "/v2/sandboxes/"+b.ID+"/connect", body, nil, http.StatusCreated); err != nil {
		return err
	}
	b.paused = false
	return u.api.check(ctx, b)
}

func (u *user) fork(ctx context.Context, b *box) error {
	var forks []struct {
		Sandbox harness.Sandbox
		Error   json.RawMessage
	}
	count := 1 + u.random.IntN(2)
	copied, err := u.whileWriting(ctx, b, func() error {
		return u.api.control(ctx, "POST", "/sandboxes/"+b.ID+"/fork", harness.Object{"count": count, "timeout": lifetime}, &forks, http.StatusCreated)
	})
	if err != nil {
		return err
	}
	for _, fork := range forks {
		// Its node may have been killed. Should it run all the same, it is found at the end.
		if bytes.Contains(fork.Error, []byte(`"code":503`)) {
			u.api.add("copies that failed")
			continue
		}
		if fork.Error != nil {
			return fmt.Errorf("a copy failed: %s", fork.Error)
		}
		made := &box{Sandbox: fork.Sandbox, contents: copied.clone(), from: b.from}
		u.boxes = append(u.boxes, made)
		if err := u.api.check(ctx, made); err != nil {
			return fmt.Errorf("its copy %s: %w", made.ID, err)
		}
	}
	return u.api.check(ctx, b)
}

func (u *user) snapshot(ctx context.Context, b *box) error {
	var made struct{ SnapshotID string }
	memory := u.random.IntN(4) > 0
	copied, err := u.whileWriting(ctx, b, func() error {
		return u.api.control(ctx, "POST", "/sandboxes/"+b.ID+"/snapshots", harness.Object{"memory": memory}, &made, http.StatusCreated)
	})
	if err != nil {
		return err
	}
	if !memory {
		copied.dropMemory()
	}
	u.snapshots = append(u.snapshots, &snapshot{made.SnapshotID, copied})
	if err := u.api.check(ctx, b); err != nil {
		return err
	}
	return u.trimSnapshots(ctx, maxSnapshots)
}

// trimSnapshots deletes the oldest snapshots that no sandbox uses.
func (u *user) trimSnapshots(ctx context.Context, keep int) error {
	for _, s := range slices.Clone(u.snapshots) {
		if len(u.snapshots) <= keep || slices.ContainsFunc(u.boxes, func(b *box) bool { return b.from == s }) {
			continue
		}
		// It takes no idempotency key, so a repeat may find it gone.
		if err := u.api.control(ctx, "DELETE", "/templates/"+s.id, nil, nil, http.StatusNoContent, http.StatusNotFound); err != nil {
			return err
		}
		u.snapshots = slices.DeleteFunc(u.snapshots, func(other *snapshot) bool { return other == s })
	}
	return nil
}

func (u *user) kill(ctx context.Context, b *box) error {
	if !b.paused {
		if err := u.api.check(ctx, b); err != nil {
			return err
		}
	}
	u.boxes = slices.DeleteFunc(u.boxes, func(other *box) bool { return other == b })
	if err := u.api.control(ctx, "DELETE", "/sandboxes/"+b.ID, nil, nil, http.StatusNoContent); err != nil {
		return err
	}
	return u.api.control(ctx, "GET", "/sandboxes/"+b.ID, nil, nil, http.StatusNotFound)
}

// windUp checks every sandbox and snapshot a last time, and removes them.
func (u *user) windUp(ctx context.Context) error {
	for _, s := range u.snapshots {
		if err := u.createFrom(ctx, s); err != nil {
			return err
		}
	}
	for _, b := range slices.Clone(u.boxes) {
		var err error
		if b.paused {
			err = u.resume(ctx, b)
		}
		if err == nil {
			err = u.kill(ctx, b)
		}
		if err != nil {
			return fmt.Errorf("the last check of %s: %w", b.ID, err)
		}
	}
	return u.trimSnapshots(ctx, 0)
}
