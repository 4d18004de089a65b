package test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"hutch/test/harness"
)

func pauseBox(t *testing.T, box *harness.Sandbox) harness.Response {
	t.Helper()
	return box.Server.API(t, "POST", "/sandboxes/"+box.ID+"/pause", nil)
}

func connectBox(t *testing.T, box *harness.Sandbox) harness.Response {
	t.Helper()
	return box.Server.API(t, "POST", "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600})
}

// blobsOn waits until the server keeps so many blobs of a kind, and gives their paths.
func blobsOn(t *testing.T, s *harness.Server, shelf string, want int) (paths []string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if paths, _ = filepath.Glob(filepath.Join(s.DataDir, "node", "blobs", shelf, "*")); len(paths) != want {
			return fmt.Errorf("want %d %s, have %q", want, shelf, paths)
		}
		return nil
	})
	return paths
}

func TestDamagedStateIsNeverRun(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	box := s.Create(t, nil)
	isWell := startWork(t, box)
	pauseBox(t, box).Want(http.StatusNoContent)
	harness.Eventually(t, func() error {
		if processes := s.Processes(); len(processes) != 1 {
			return fmt.Errorf("with its one sandbox paused, the server has the processes %v", processes)
		}
		return nil
	})

	files, err := filepath.Glob(filepath.Join(blobsOn(t, s, "states", 1)[0], "*"))
	noError(t, err)
	for _, file := range files {
		whole, err := os.ReadFile(file)
		noError(t, err)
		if len(whole) == 0 {
			continue
		}
		flipped := slices.Clone(whole)
		flipped[len(flipped)/2] ^= 1
		for _, damaged := range [][]byte{flipped, whole[:len(whole)/2]} {
			noError(t, os.WriteFile(file, damaged, 0))
			connectBox(t, box).WantError(http.StatusInternalServerError, "damaged")
			wantState(t, box, "paused")
		}
		noError(t, os.WriteFile(file, whole, 0))
	}
	connectBox(t, box).Want(http.StatusCreated)
	isWell()

	// A primed state is only a cache, and so is made again.
	noError(t, os.Truncate(filepath.Join(blobsOn(t, s, "primed", 1)[0], "kernel"), 4096))
	wantText(t, s.Create(t, nil).Run(t, "echo fresh"), "fresh")

	s.API(t, "DELETE", "/sandboxes/"+box.ID, nil).Want(http.StatusNoContent)
	blobsOn(t, s, "states", 0)
}

func TestFullHostDiskLeavesTheSandboxRunning(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	noError(t, syscall.Mount("small", disk, "tmpfs", 0, "size=1200m"))
	t.Cleanup(func() { noError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	s := harness.Start(t, harness.Options{DataDir: filepath.Join(disk, "data"), Args: []string{"--disk-reserve-mib=32", "--pool-size=0"}})
	box := s.Create(t, nil)
	isWell := startWork(t, box)
	sum := box.Run(t, "head -c 20M /dev/urandom | tee /dev/shm/kept | md5sum")

	filler, err := os.Create(filepath.Join(disk, "filler"))
	noError(t, err)
	defer filler.Close()
	var space syscall.Statfs_t
	noError(t, syscall.Statfs(disk, &space))
	// The database has room, and the checkpoint does not.
	noError(t, syscall.Fallocate(int(filler.Fd()), 0, 0, int64(space.Bavail)*space.Bsize-8<<20))
	pauseBox(t, box).WantError(http.StatusInsufficientStorage, "disk is full")
	isWell()
	s.API(t, "POST", "/v2/sandboxes", harness.Object{"templateID": "base"}).WantError(http.StatusServiceUnavailable, "too little disk")
	if result := box.Exec(t, "dd if=/dev/zero of=/tmp/big bs=1M count=50"); result.ExitCode != 1 {
		t.Errorf("a write to the full disk: %+v", result)
	}

	// Now nothing has room.
	if _, err := filler.WriteAt(make([]byte, 16<<20), int64(space.Bavail)*space.Bsize); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	if reply := pauseBox(t, box); reply.Status < 500 {
		t.Fatalf("status %d: %s", reply.Status, reply.Body)
	}
	isWell()

	noError(t, filler.Truncate(0))
	pauseBox(t, box).Want(http.StatusNoContent)
	connectBox(t, box).Want(http.StatusCreated)
	isWell()
	wantText(t, box.Run(t, "md5sum </dev/shm/kept"), strings.TrimSpace(sum))
}

func TestSaveThatMissesAFileLeavesTheSandboxRunning(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	box := s.Create(t, nil)
	isWell := startWork(t, box)
	scratch := filepath.Join(s.DataDir, "node", "blobs", "tmp")
	noError(t, os.RemoveAll(scratch))
	pauseBox(t, box).WantError(http.StatusServiceUnavailable, "goes on running")
	isWell()

	noError(t, os.Mkdir(scratch, 0o700))
	pauseBox(t, box).Want(http.StatusNoContent)
	connectBox(t, box).Want(http.StatusCreated)
	isWell()
}

func TestSandboxesOutliveAnUpgrade(t *testing.T) {
	t.Parallel()
	const build = "uname -r; md5sum </.hutch/hutch-agent"
	s := harness.Start(t, harness.Options{Programs: harness.Path(".cache", "other-build"), Args: []string{"--keep-running"}})
	paused, running := s.Create(t, nil), s.Create(t, nil)
	old := strings.Fields(paused.Run(t, build))
	checks := []func(){startWork(t, paused), startWork(t, running)}
	pauseBox(t, paused).Want(http.StatusNoContent)

	s.Stop(t)
	s.Programs, s.Args = "", nil
	s.Start(t)
	if current := strings.Fields(s.Create(t, nil).Run(t, build)); current[0] == old[0] || current[1] == old[1] {
		t.Fatalf("the builds do not differ: %q and %q", old, current)
	}
	pauseBox(t, running).Want(http.StatusNoContent)
	for i, box := range []*harness.Sandbox{paused, running} {
		connectBox(t, box).Want(http.StatusCreated)
		checks[i]()
		wantWithin(t, box.Run(t, build), old[0]+"\n"+old[1])
	}
	blobsOn(t, s, "runtimes", 2)

	for _, box := range []*harness.Sandbox{paused, running} {
		s.API(t, "DELETE", "/sandboxes/"+box.ID, nil).Want(http.StatusNoContent)
	}
	blobsOn(t, s, "states", 0)
	// A start collects at once.
	s.Stop(t)
	s.Start(t)
	blobsOn(t, s, "runtimes", 1)
	blobsOn(t, s, "primed", 1)
}

// storedBytes counts each file of the server's saved states once, however many share it.
func storedBytes(t *testing.T, s *harness.Server) (size int64) {
	t.Helper()
	_, err := fmt.Sscan(s.Output(t, "du", "--summarize", "--bytes", filepath.Join(s.DataDir, "node", "blobs", "states")), &size)
	noError(t, err)
	return size
}

func TestSavingCostsWhatChanged(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	box := s.Create(t, nil)
	box.Run(t, "head -c 64M /dev/urandom >large; head -c 32M /dev/urandom >/dev/shm/large")
	inMemory := box.Run(t, "cksum /dev/shm/large")
	snapshot := func(memory bool) (id string, grown int64) {
		before := storedBytes(t, s)
		var made struct{ SnapshotID string }
		s.API(t, "POST", "/sandboxes/"+box.ID+"/snapshots", harness.Object{"memory": memory}).Want(http.StatusCreated).JSON(&made)
		return made.SnapshotID, storedBytes(t, s) - before
	}
	sums := map[string]string{}
	for round, disturb := range []func(){
		func() {},
		func() {},
		func() {
			pauseBox(t, box).Want(http.StatusNoContent)
			connectBox(t, box).Want(http.StatusCreated)
			blobsOn(t, s, "states", 3)
		},
		func() { s.Kill(t); s.Start(t) },
	} {
		disturb()
		sum := box.Run(t, "echo $RANDOM | dd of=large bs=1 seek=${RANDOM}000 conv=notrunc; echo $RANDOM >>small; cat large small | cksum")
		id, grown := snapshot(round != 3)
		if sums[id] = sum; (grown > 64<<20) != (round == 0) || round > 0 && grown > 16<<20 {
			t.Errorf("snapshot %d took %d MiB", round, grown>>20)
		}
	}

	wantText(t, box.Run(t, "cksum /dev/shm/large"), strings.TrimSpace(inMemory))

	// The sandbox's own copy is whole, so damage to a shared file must not reach a new state.
	packs, err := filepath.Glob(filepath.Join(s.DataDir, "node", "guests", "*", "packs", "pack_*"))
	if noError(t, err); len(packs) != 2 {
		t.Fatalf("packs: %q", packs)
	}
	for id, sum := range sums {
		wantText(t, s.Create(t, harness.Object{"templateID": id}).Run(t, "cat large small | cksum"), strings.TrimSpace(sum))
	}
	sum := box.Run(t, "cksum large")
	damaged, err := os.Stat(packs[0])
	noError(t, err)
	noError(t, os.WriteFile(packs[0], make([]byte, damaged.Size()), 0))
	pauseBox(t, box).Want(http.StatusNoContent)
	connectBox(t, box).Want(http.StatusCreated)
	wantText(t, box.Run(t, "cksum large"), strings.TrimSpace(sum))
}

// A copy answers before its files have loaded, and they must count all the same.
func TestStartsTakeNoMoreDiskThanTheHostHas(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	noError(t, syscall.Mount("small", disk, "tmpfs", 0, "size=1600m"))
	t.Cleanup(func() { noError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	s := harness.Start(t, harness.Options{DataDir: filepath.Join(disk, "data"), Args: []string{"--disk-reserve-mib=32", "--pool-size=0"}})
	box := s.Create(t, nil)
	sum := strings.TrimSpace(box.Run(t, "yes | head -c 100M >large; cksum large"))
	pauseBox(t, box).Want(http.StatusNoContent)
	harness.Eventually(t, func() error {
		if left, _ := filepath.Glob(filepath.Join(s.DataDir, "node", "guests", "*")); len(left) > 0 || len(s.Guests()) > 0 {
			return fmt.Errorf("%q is left", left)
		}
		return nil
	})
	filler, err := os.Create(filepath.Join(disk, "filler"))
	noError(t, err)
	defer filler.Close()
	var space syscall.Statfs_t
	noError(t, syscall.Statfs(disk, &space))
	leave := func(mebibytes int64) {
		size := int64(space.Bavail)*space.Bsize - mebibytes<<20
		noError(t, errors.Join(filler.Truncate(size), syscall.Fallocate(int(filler.Fd()), 0, 0, size)))
	}

	leave(80)
	connectBox(t, box).WantError(http.StatusServiceUnavailable, "too little disk")
	wantState(t, box, "paused")

	leave(390)
	connectBox(t, box).Want(http.StatusCreated)
	var forks []struct {
		Sandbox *harness.Sandbox
		Error   harness.Object
	}
	s.API(t, "POST", "/sandboxes/"+box.ID+"/fork", harness.Object{"timeout": 600, "count": 6}).Want(http.StatusCreated).JSON(&forks)
	for _, fork := range forks {
		if fork.Sandbox == nil {
			wantWithin(t, fmt.Sprint(fork.Error), "too little disk")
			continue
		}
		fork.Sandbox.Server = s
		wantText(t, fork.Sandbox.Run(t, "cksum large"), sum)
	}
}
