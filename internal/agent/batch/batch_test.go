package batch

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// This is the way of a kernel with no batches. The end-to-end tests of files take the other.
func TestCallsRunInOrderPastAFailure(t *testing.T) {
	path := t.TempDir() + "/file"
	var calls Batch
	var stat unix.Stat_t
	missing := calls.Lstat(path, new(unix.Stat_t))
	_, first := calls.WriteFile(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600, []byte("first"))
	refused, second := calls.WriteFile(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600, []byte("second"))
	found := calls.Lstat(path, &stat)
	calls.Run()

	for call, want := range map[Call]error{missing: unix.ENOENT, first: nil, refused: unix.EEXIST, second: unix.EBADF, found: nil} {
		if _, err := call.Result(); !errors.Is(err, want) {
			t.Errorf("call %d gave %v, want %v", call.index, err, want)
		}
	}
	if content, _ := os.ReadFile(path); string(content) != "first" || stat.Size != 5 || !errors.Is(calls.Err(), unix.ENOENT) {
		t.Errorf("the file holds %q and has size %d; the batch's error is %v", content, stat.Size, calls.Err())
	}
}
