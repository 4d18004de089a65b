package volume

import (
	"bytes"
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func awaitFree(t *testing.T, dir string, wanted func(mib int64) bool) {
	t.Helper()
	var space unix.Statfs_t
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(fitInterval) {
		check(t, unix.Statfs(dir, &space))
		if wanted(int64(space.Bavail) * space.Bsize >> 20) {
			return
		}
	}
	t.Fatalf("%d blocks stay free", space.Bavail)
}

func TestAGuestsWritesStopAtTheHostsReserve(t *testing.T) {
	const reserve = 16 << 20
	dir, data := smallDisk(t, "48m"), bytes.Repeat([]byte("x"), 64<<20)
	s := openWith(t, Config{Dir: dir, SizeBytes: 256 << 20, ReserveBytes: reserve})
	files := asGuest(t, s)
	s.forget(testID) // Only the guest has it now.

	check(t, os.WriteFile(dir+"/other", data[:32<<20], 0o600))
	awaitFree(t, files, func(mib int64) bool { return mib == 0 })
	check(t, os.Remove(dir+"/other"))
	awaitFree(t, files, func(mib int64) bool { return mib >= 24 })

	file, err := os.Create(files + "/big")
	check(t, err)
	accepted, err := file.Write(data)
	if !errors.Is(err, unix.ENOSPC) || accepted < 16<<20 {
		t.Errorf("after %d bytes: %v", accepted, err)
	}
	check(t, errors.Join(file.Sync(), file.Close(), s.Sync("guest")))
	if room, err := s.hostRoom(); err != nil || room < -reserve/2 {
		t.Errorf("the host is %d bytes into its reserve: %v", -room, err)
	}

	check(t, s.RemoveShelf("guest"))
	check(t, unix.Mount("small", dir, "tmpfs", unix.MS_REMOUNT, "size=512m"))
	write(t, s, "/more", string(data[:8<<20]))
	if kept, err := os.ReadFile(asGuest(t, s) + "/big"); err != nil || !bytes.Equal(kept, data[:accepted]) {
		t.Errorf("%d of %d bytes are kept: %v", len(kept), accepted, err)
	}
}
