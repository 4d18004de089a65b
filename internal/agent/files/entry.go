package files

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch/internal/agent/batch"
	"hutch/internal/gen/hutchv1"
)

const (
	metadataPrefix = "user.e2b."
	// maxMetadata bounds what is reported of one file. A process can set more than an upload may.
	maxMetadata = 64 << 10
	modeBits    = 0o7777
	// The seconds that a Timestamp can hold: the years 1 to 9999.
	minTime, maxTime = -62135596800, 253402300799
)

var fileTypes = map[uint32]hutchv1.FileType{
	unix.S_IFREG:  hutchv1.FileType_FILE_TYPE_REGULAR,
	unix.S_IFDIR:  hutchv1.FileType_FILE_TYPE_DIRECTORY,
	unix.S_IFLNK:  hutchv1.FileType_FILE_TYPE_SYMLINK,
	unix.S_IFIFO:  hutchv1.FileType_FILE_TYPE_FIFO,
	unix.S_IFSOCK: hutchv1.FileType_FILE_TYPE_SOCKET,
	unix.S_IFCHR:  hutchv1.FileType_FILE_TYPE_CHARACTER_DEVICE,
	unix.S_IFBLK:  hutchv1.FileType_FILE_TYPE_BLOCK_DEVICE,
}

func kind(stat *unix.Stat_t) uint32 { return stat.Mode & unix.S_IFMT }

// A glance is what the first system calls for a path have told.
type glance struct {
	path string
	stat unix.Stat_t
	err  error
	// bare is whether it is known to have no extended attributes.
	bare bool
}

// glanceAt looks at all the paths in one batch.
func glanceAt(paths ...string) []glance {
	var calls batch.Batch
	glances, asked := make([]glance, len(paths)), make([]struct{ stat, attributes batch.Call }, len(paths))
	for i, path := range paths {
		asked[i].stat, asked[i].attributes = calls.Lstat(path, &glances[i].stat), calls.AttributesSize(path)
	}
	calls.Run()
	for i, path := range paths {
		g := &glances[i]
		size, _ := asked[i].attributes.Result()
		_, g.err = asked[i].stat.Result()
		g.path, g.bare = path, size == 0
	}
	return glances
}

// survey is glanceAt with the account's rights. It fails if any path is refused.
func (a *actor) survey(paths ...string) (glances []glance, err error) {
	err = a.do(func() error {
		glances = glanceAt(paths...)
		for i := range glances {
			if err := glances[i].err; errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
		return nil
	})
	return glances, err
}

// describe gives the entry for a path, or the kernel's error.
func (a *actor) describe(path string) (*hutchv1.Entry, error) {
	glances, err := a.survey(path)
	if err != nil {
		return nil, err
	}
	return a.entryOf(&glances[0])
}

func (a *actor) entryOf(g *glance) (*hutchv1.Entry, error) {
	if g.err != nil {
		return nil, missingBelowFile(g.err)
	}
	path, stat := g.path, &g.stat
	entry := &hutchv1.Entry{
		Path:     printable(path),
		Type:     fileTypes[kind(stat)],
		Size:     stat.Size,
		Mode:     stat.Mode & modeBits,
		Owner:    a.Names.User(stat.Uid),
		Group:    a.Names.Group(stat.Gid),
		Modified: &timestamppb.Timestamp{Seconds: min(max(stat.Mtim.Sec, minTime), maxTime), Nanos: int32(max(stat.Mtim.Nsec, 0))}, //nolint:gosec // Below a billion.
	}
	// The rest is left out if it cannot be had: the entry exists all the same.
	if kind(stat) == unix.S_IFLNK {
		_ = a.do(func() (err error) {
			entry.Target, err = follow(path)
			return err
		})
	}
	if !g.bare {
		_ = a.do(func() (err error) {
			entry.Metadata, err = readMetadata(path)
			return err
		})
	}
	return entry, nil
}

func follow(link string) (*hutchv1.FileTarget, error) {
	var stat unix.Stat_t
	if err := unix.Stat(link, &stat); err != nil {
		return nil, err
	}
	path, err := filepath.EvalSymlinks(link)
	if err != nil {
		return nil, err
	}
	return &hutchv1.FileTarget{Path: printable(path), Type: fileTypes[kind(&stat)], Mode: stat.Mode & modeBits}, nil
}

// metadataKeys gives the names of a file's metadata attributes.
func metadataKeys(path string) ([]string, error) {
	list, err := sized(func(buffer []byte) (int, error) { return unix.Listxattr(path, buffer) })
	if errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	var keys []string
	for name := range strings.SplitSeq(list, "\x00") {
		if key, ok := strings.CutPrefix(name, metadataPrefix); ok {
			keys = append(keys, key)
		}
	}
	return keys, err
}

func readMetadata(path string) (map[string]string, error) {
	keys, err := metadataKeys(path)
	if len(keys) == 0 {
		return nil, err
	}
	metadata, size := make(map[string]string, len(keys)), 0
	for _, key := range keys {
		value, err := sized(func(buffer []byte) (int, error) { return unix.Getxattr(path, metadataPrefix+key, buffer) })
		if err != nil {
			return nil, err
		}
		if size += len(key) + len(value); size > maxMetadata {
			break
		}
		metadata[printable(key)] = printable(value)
	}
	return metadata, nil
}

// sized makes a call that gives the size of its result when it is given no buffer.
func sized(call func([]byte) (int, error)) (string, error) {
	size, err := call(nil)
	if err != nil || size == 0 {
		return "", err
	}
	buffer := make([]byte, size)
	if size, err = call(buffer); err != nil {
		return "", err
	}
	return string(buffer[:size]), nil
}

func writeMetadata(file descriptor, metadata map[string]string) error {
	for key, value := range metadata {
		if err := unix.Fsetxattr(int(file), metadataPrefix+key, []byte(value), 0); err != nil {
			return err
		}
	}
	return nil
}

// keepAttributes copies what programs have noted on a file to the one that replaces
// it. One that cannot be read or has no room does not stop the write.
func keepAttributes(path string, to descriptor) {
	list, _ := sized(func(buffer []byte) (int, error) { return unix.Listxattr(path, buffer) })
	for name := range strings.SplitSeq(list, "\x00") {
		if !strings.HasPrefix(name, "user.") || strings.HasPrefix(name, metadataPrefix) {
			continue
		}
		if value, err := sized(func(buffer []byte) (int, error) { return unix.Getxattr(path, name, buffer) }); err == nil {
			_ = unix.Fsetxattr(int(to), name, []byte(value), 0)
		}
	}
}
