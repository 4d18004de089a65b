package volume

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const nameFile = "store-id"

// StoreName gives the name that NameStore has given a directory, or fs.ErrNotExist.
func StoreName(dir string) (string, error) {
	name, err := os.ReadFile(filepath.Join(dir, nameFile))
	return strings.TrimSpace(string(name)), err
}

// AnyIn reports whether a directory holds a volume.
func AnyIn(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == imageSuffix })
}

// NameStore gives a name that is the same on all nodes that see the directory.
func NameStore(dir string) (string, error) {
	if name, err := StoreName(dir); !errors.Is(err, fs.ErrNotExist) {
		return name, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	draft, err := os.CreateTemp(dir, nameFile)
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString("store-" + strings.ToLower(rand.Text()) + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return "", err
	}
	// Unlike a rename, a link lets the first of several nodes win.
	if err := os.Link(draft.Name(), filepath.Join(dir, nameFile)); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return StoreName(dir)
}
