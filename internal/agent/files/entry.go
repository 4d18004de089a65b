package files

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch/internal/agent/account"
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

// describe gives the entry for a path, or the kernel's error.
func (a *actor) describe(path string, names account.Names) (*hutchv1.Entry, error) {
	var stat unix.Stat_t
	if err := a.do(func() error { return unix.Lstat(path, &stat) }); err != nil {
		return nil, missingBelowFile(err)
	}
	entry := &hutchv1.Entry{
		Path:     printable(path),
		Type:     fileTypes[kind(&stat)],
		Size:     stat.Size,
		Mode:     stat.Mode & modeBits,
		Owner:    names.User(stat.Uid),
		Group:    names.Group(stat.Gid),
		Modified: &timestamppb.Timestamp{Seconds: min(max(stat.Mtim.Sec, minTime), maxTime), Nanos: int32(max(stat.Mtim.Nsec, 0))}, //nolint:gosec // Below a billion.
	}
	// The rest is left out if it cannot be had: the entry exists all the same.
	if kind(&stat) == unix.S_IFLNK {
		_ = a.do(func() (err error) {
			entry.Target, err = follow(path)
			return err
		})
	}
	_ = a.do(func() (err error) {
		entry.Metadata, err = readMetadata(path)
		return err
	})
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
