package volume

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"hutch/internal/gen/nodev1"
)

const testID = "v1"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, code connect.Code) {
	t.Helper()
	if err == nil || connect.CodeOf(err) != code {
		t.Fatalf("got %v, want %v", err, code)
	}
}

// open gives a store in which the volume testID exists.
func open(t *testing.T, dir string) *Store {
	t.Helper()
	return openWith(t, Config{Dir: dir, SizeBytes: 32 << 20})
}

func openWith(t *testing.T, config Config) *Store {
	t.Helper()
	config.MountDir = filepath.Join(t.TempDir(), "shelves")
	s, err := Open(config)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close(false)) })
	_, err = s.CreateVolume(t.Context(), &nodev1.CreateVolumeRequest{VolumeId: testID})
	check(t, err)
	return s
}

// asGuest gives the volume's files as a guest's kernel reaches them.
func asGuest(t *testing.T, s *Store) string {
	t.Helper()
	check(t, os.Mkdir(s.Shelf("guest"), 0o700))
	check(t, s.Attach("guest", testID))
	t.Cleanup(func() { check(t, s.RemoveShelf("guest")) })
	return filepath.Join(s.Shelf("guest"), testID, filesArea)
}

func at(path string) *nodev1.VolumePath { return &nodev1.VolumePath{VolumeId: testID, Path: path} }

func firstPiece(path, data string, last bool) *nodev1.WriteFileRequest {
	file := &nodev1.NewPath{At: at(path), Force: true}
	return &nodev1.WriteFileRequest{Upload: &nodev1.WriteFileRequest_File{File: file}, Data: []byte(data), Last: last}
}

func write(t *testing.T, s *Store, path, data string) {
	t.Helper()
	_, err := s.WriteFile(t.Context(), firstPiece(path, data, true))
	check(t, err)
}

func wantContent(t *testing.T, s *Store, path, want string) {
	t.Helper()
	piece, err := s.ReadFile(t.Context(), &nodev1.ReadFileRequest{At: at(path)})
	check(t, err)
	if string(piece.GetData()) != want {
		t.Errorf("%s holds %q, want %q", path, piece.GetData(), want)
	}
}

func TestNoRenameRaceLeadsOut(t *testing.T) {
	s, outside := open(t, t.TempDir()), t.TempDir()
	files, secret := asGuest(t, s), filepath.Join(outside, "file")
	check(t, errors.Join(os.WriteFile(secret, []byte("outside"), 0o600), os.Mkdir(files+"/dir", 0o777), os.Symlink(outside, files+"/link")))

	var swapping sync.WaitGroup
	done := make(chan struct{})
	swapping.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				_ = unix.Renameat2(unix.AT_FDCWD, files+"/dir", unix.AT_FDCWD, files+"/link", unix.RENAME_EXCHANGE)
			}
		}
	})
	// Any of these may fail, and must when it meets the link.
	for range 100 {
		_, _ = s.WriteFile(t.Context(), firstPiece("/dir/file", "inside", true))
		if piece, _ := s.ReadFile(t.Context(), &nodev1.ReadFileRequest{At: at("/dir/file")}); string(piece.GetData()) == "outside" {
			t.Error("a read left the volume")
		}
		_, _ = s.ChangePath(t.Context(), &nodev1.ChangePathRequest{At: at("/dir/file"), Ownership: &nodev1.Ownership{Mode: new(uint32(0o777))}})
		_, _ = s.MakeDir(t.Context(), &nodev1.NewPath{At: at("/dir/made"), Force: true})
		_, _ = s.RemovePath(t.Context(), at("/dir/file"))
	}
	close(done)
	swapping.Wait()

	entries, _ := os.ReadDir(outside)
	content, _ := os.ReadFile(secret)
	if info, err := os.Stat(secret); err != nil || info.Mode() != 0o600 || string(content) != "outside" || len(entries) != 1 {
		t.Errorf("outside the volume there is now %v, holding %q (%v)", entries, content, err)
	}
}

func TestAnUploadThatEndsEarlyLeavesTheOldFile(t *testing.T) {
	s := open(t, t.TempDir())
	write(t, s, "/file", "old")
	begun, err := s.WriteFile(t.Context(), firstPiece("/file", "new", false))
	check(t, err)
	wantContent(t, s, "/file", "old")
	next := &nodev1.WriteFileRequest{Upload: &nodev1.WriteFileRequest_UploadId{UploadId: begun.GetUploadId()}, Data: make([]byte, 33<<20), Last: true}
	_, err = s.WriteFile(t.Context(), next)
	wantCode(t, err, connect.CodeResourceExhausted)
	_, err = s.WriteFile(t.Context(), next)
	wantCode(t, err, connect.CodeAborted)
	wantContent(t, s, "/file", "old")
	write(t, s, "/fits", string(make([]byte, 16<<20)))
}

func TestAnUploadStopsAtTheHostsReserve(t *testing.T) {
	s := open(t, t.TempDir())
	s.config.ReserveBytes = 1 << 60
	if _, err := s.WriteFile(t.Context(), firstPiece("/file", "x", true)); !errors.Is(err, errHostFull) {
		t.Errorf("an upload gave %v", err)
	}
	if _, err := s.CreateVolume(t.Context(), &nodev1.CreateVolumeRequest{VolumeId: "v2"}); !errors.Is(err, errHostFull) {
		t.Errorf("a create gave %v", err)
	}
}

func TestTwoStoresOnOneMachineShareOneFileSystem(t *testing.T) {
	dir := t.TempDir()
	first, second := open(t, dir), open(t, dir)
	check(t, os.WriteFile(asGuest(t, first)+"/file", []byte("not synced"), 0o600))
	wantContent(t, second, "/file", "not synced")
}

func TestAVolumeThatAnotherNodeHasIsNotMounted(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	write(t, s, "/file", "kept")
	s.forget(testID)
	otherNode, err := os.Open(filepath.Join(s.config.Dir, testID+".ext4"))
	check(t, err)
	check(t, unix.Flock(int(otherNode.Fd()), unix.LOCK_EX))
	_, err = s.StatPath(t.Context(), at("/file"))
	wantCode(t, err, connect.CodeUnavailable)
	check(t, otherNode.Close())
	wantContent(t, s, "/file", "kept")
}

func smallDisk(t *testing.T, size string) string {
	t.Helper()
	dir := t.TempDir()
	check(t, unix.Mount("small", dir, "tmpfs", 0, "size="+size))
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestAVolumeOutlivesAFullHostDisk(t *testing.T) {
	// The volume counts on room that is not there, as when another program takes it all at once.
	dir := smallDisk(t, "8m")
	s := openWith(t, Config{Dir: dir, SizeBytes: 32 << 20, ReserveBytes: -1 << 30})
	write(t, s, "/synced", "kept")
	files := asGuest(t, s)
	if errors.Join(os.WriteFile(files+"/big", make([]byte, 16<<20), 0o600), s.Sync("guest")) == nil {
		t.Fatal("a write that the host has no room for was called durable")
	}
	check(t, unix.Mount("small", dir, "tmpfs", unix.MS_REMOUNT, "size=64m"))
	check(t, s.Sync("guest"))

	check(t, s.RemoveShelf("guest"))
	s.forget(testID)
	wantContent(t, s, "/synced", "kept")
	write(t, s, "/new", "works")
}

// A copy of a mounted image holds what a loss of power would leave at best.
func TestAnAnsweredUploadIsInTheImage(t *testing.T) {
	s, copyDir := open(t, t.TempDir()), t.TempDir()
	write(t, s, "/dir/replaced", "old")
	write(t, s, "/dir/replaced", "new")
	write(t, s, "/made", "first")
	image, err := os.ReadFile(filepath.Join(s.config.Dir, testID+".ext4"))
	check(t, errors.Join(err, os.WriteFile(filepath.Join(copyDir, testID+".ext4"), image, 0o600)))
	after := open(t, copyDir)
	wantContent(t, after, "/dir/replaced", "new")
	wantContent(t, after, "/made", "first")
}
