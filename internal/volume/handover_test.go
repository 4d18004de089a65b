package volume

import (
	"os"
	"path/filepath"
	"testing"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
)

// elsewhere gives a way to read testID as another machine would. That knows the image
// by another name, so it meets the lock and never finds the first machine's device.
func elsewhere(t *testing.T, dir string) (read func(path string) (string, error)) {
	check(t, os.Link(filepath.Join(dir, testID+imageSuffix), filepath.Join(dir, "alias"+imageSuffix)))
	s, err := Open(Config{Dir: dir, MountDir: filepath.Join(t.TempDir(), "shelves")})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close(false)) })
	return func(path string) (string, error) {
		piece, err := s.ReadFile(t.Context(), &nodev1.ReadFileRequest{At: &nodev1.VolumePath{VolumeId: "alias", Path: path}})
		return string(piece.GetData()), err
	}
}

func TestAnotherNodeCannotMountAVolumeInUse(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := filepath.Join(asGuest(t, open(t, dir)), "file")
	check(t, os.WriteFile(file, []byte("before"), 0o600))
	_, err := elsewhere(t, dir)("/file")
	wantCode(t, err, connect.CodeUnavailable)
	check(t, os.WriteFile(file, []byte("after"), 0o600))
}

func TestAnotherNodeWaitsForAVolumeAndSeesEveryWrite(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := open(t, dir)
	check(t, os.WriteFile(filepath.Join(asGuest(t, s), "file"), []byte("never synced"), 0o600))
	check(t, s.RemoveShelf("guest"))
	if got, err := elsewhere(t, dir)("/file"); got != "never synced" {
		t.Fatalf("got %q, %v", got, err)
	}
}
