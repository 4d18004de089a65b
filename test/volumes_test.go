package test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hutch/test/harness"
)

// TestVolumeOverRestarts needs a server of its own, with small volumes.
func TestVolumeOverRestarts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := harness.Start(t, harness.Options{Args: []string{"--volume-size-mib=32", "--pool-size=1"}, DataDir: dir})
	var volume struct{ VolumeID, Token string }
	server.API(t, http.MethodPost, "/volumes", harness.Object{"name": "kept"}).Want(http.StatusCreated).JSON(&volume)
	file := func(method, query string, body any) harness.Response {
		t.Helper()
		return server.API(t, method, "/volumecontent/"+volume.VolumeID+"/file?path="+query, body, "Authorization", "Bearer "+volume.Token)
	}
	mounts := harness.Object{"volumeMounts": []harness.Object{{"name": "kept", "path": "/data"}}}
	box := server.Create(t, mounts)

	file(http.MethodPut, "/log", "api\n").Want(http.StatusCreated)
	if filled := box.Exec(t, "sudo dd if=/dev/zero of=/data/fill bs=1M count=64"); !strings.Contains(filled.Stderr, "No space left") {
		t.Errorf("writing twice the volume's size: %+v", filled)
	}
	file(http.MethodPut, "/log&force=true", make([]byte, 4<<20)).Want(http.StatusInsufficientStorage)
	box.Run(t, "rm -f /data/fill; (flock 9; sleep 600 &) 9>/data/lock >/dev/null 2>&1")

	server.Kill(t)
	server.Start(t)
	if got := box.Run(t, "echo adopted >> /data/log; "+agentsTCPConnections); got != "" {
		t.Errorf("an adopted guest's agent is reached over the link: %s", got)
	}
	other := server.Create(t, mounts)
	other.Run(t, "! flock -n /data/lock true && echo new >> /data/log")

	server.Stop(t)
	if err := server.Leftovers(); err != nil {
		t.Error(err)
	}
	server.Start(t)
	other.Run(t, "! flock -n /data/lock true")
	box.Run(t, "echo resumed >> /data/log")
	if got, want := string(file(http.MethodGet, "/log", nil).Body), "api\nadopted\nnew\nresumed\n"; got != want {
		t.Errorf("the file holds %q, want %q", got, want)
	}

	for _, path := range []string{"/sandboxes/" + box.ID, "/sandboxes/" + other.ID, "/volumes/" + volume.VolumeID} {
		server.API(t, http.MethodDelete, path, nil).Want(http.StatusNoContent)
	}
	if left, err := os.ReadDir(filepath.Join(dir, "node", "volumes")); err != nil || len(left) > 0 {
		t.Errorf("a deleted volume left %v, %v", left, err)
	}
}

func TestVolumeOnANearlyFullDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := unix.Mount("small", dir, "tmpfs", 0, "size=96m"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	server := harness.Start(t, harness.Options{Args: []string{"--volume-dir", dir, "--disk-reserve-mib=32", "--pool-size=1"}})
	server.API(t, http.MethodPost, "/volumes", harness.Object{"name": "big"}).Want(http.StatusCreated)
	box := server.Create(t, harness.Object{"volumeMounts": []harness.Object{{"name": "big", "path": "/data"}}})
	if filled := box.Exec(t, "dd if=/dev/zero of=/data/fill bs=1M count=128"); !strings.Contains(filled.Stderr, "No space left") {
		t.Errorf("writing more than the host has: %+v", filled)
	}
	box.Run(t, "sync /data/fill && test $(stat -c %s /data/fill) -gt 30000000")

	// Room that a delete frees comes back, under the next process too.
	server.Kill(t)
	server.Start(t)
	box.Run(t, "rm /data/fill && timeout 120 sh -c 'until dd if=/dev/zero of=/data/again bs=1M count=16 conv=fsync; do sleep 1; done'")
}

// Each open file of a volume takes descriptors of the guest's kernel, and so does each connection to the agent.
func TestOpenFilesOfAVolumeLeaveRoomForRequestsAndSaves(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	noError(t, unix.Prlimit(server.Pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 2000, Max: 2000}, nil))
	server.API(t, http.MethodPost, "/volumes", harness.Object{"name": "crowded"}).Want(http.StatusCreated)
	box := server.Create(t, harness.Object{"volumeMounts": []harness.Object{{"name": "crowded", "path": "/data"}}})
	box.Run(t, `echo kept | tee /data/file /data/deleted; mkfifo ask tell
cat >hog.py <<'END'
import os
held = [os.open("/data/deleted", os.O_RDONLY)]
os.unlink("/data/deleted")
try:
    while True: held.append(os.open("/data/file", os.O_RDONLY))
except OSError as error:
    with open("tell", "w") as tell: print(error.strerror, file=tell)
open("ask").read()
with open("tell", "w") as tell: print(*{os.read(fd, 4).decode() for fd in held}, file=tell)
END
python3 hog.py >hog.log 2>&1 &`)
	wantText(t, box.Run(t, "cat tell"), "Too many open files in system")
	box.Run(t, "! (>/data/file)")

	// Each holds its connection, so the next needs a new one.
	processes := nativeProcesses(t, box)
	for range 20 {
		events, err := processes.Start(t.Context(), shellRequest("exec sleep 600"))
		noError(t, err)
		started(t, events)
	}
	pauseBox(t, box).Want(http.StatusNoContent)
	connectBox(t, box).Want(http.StatusCreated)
	wantText(t, box.Run(t, ">ask; cat tell hog.log"), "kept")
}
