package files

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"hutch/internal/gen/hutchv1"
)

const (
	eventCreate = hutchv1.FileEventType_FILE_EVENT_TYPE_CREATE
	eventWrite  = hutchv1.FileEventType_FILE_EVENT_TYPE_WRITE
	eventRemove = hutchv1.FileEventType_FILE_EVENT_TYPE_REMOVE
	eventRename = hutchv1.FileEventType_FILE_EVENT_TYPE_RENAME
	eventChmod  = hutchv1.FileEventType_FILE_EVENT_TYPE_CHMOD

	changes = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_ATTRIB
	// lost is what happens to a watched directory itself.
	lost = unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_UNMOUNT | unix.IN_IGNORED

	maxWatchedDirectories = 100_000
)

var errOverflow = failure(connect.CodeResourceExhausted, "the watch has ended because its events were not read in time")

type report func(name string, change hutchv1.FileEventType) error

// A watchedTree turns the events of one inotify descriptor into changes below a path.
type watchedTree struct {
	inotify int
	// path is as it was asked for, and realPath has no links.
	path, realPath string
	recursive      bool
	root           *watchedDirectory
	directories    map[int]*watchedDirectory
	// ancestors gives, for each directory above the root, the child that leads to it.
	// The root hears nothing when one of them moves, and of its own removal only
	// once no process has it as its working directory.
	ancestors map[int]string
	// scanned holds what was reported on finding it in a new directory, and may yet
	// be reported by the kernel too.
	scanned, scannedBefore map[string]bool
	// drafts holds, by the cookie of its renaming, whether an upload replaces a file.
	drafts map[uint32]bool
}

type watchedDirectory struct {
	id       int
	name     string // relative to the root
	children map[string]*watchedDirectory
}

func watchTree(inotify int, who *actor, path string, recursive bool) (*watchedTree, error) {
	defer who.rest()
	t := &watchedTree{
		inotify: inotify, path: path, recursive: recursive,
		directories: map[int]*watchedDirectory{}, ancestors: map[int]string{}, drafts: map[uint32]bool{},
	}
	err := who.do(func() (err error) {
		if err = checkDirectory(path); err == nil {
			t.realPath, err = filepath.EvalSymlinks(path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// These need no right of the account's: nothing that they hear is passed on.
	who.rest()
	for below := t.realPath; below != "/"; below = filepath.Dir(below) {
		id, err := unix.InotifyAddWatch(inotify, filepath.Dir(below), unix.IN_DELETE|unix.IN_MOVE)
		if err != nil {
			return nil, err
		}
		t.ancestors[id] = filepath.Base(below)
	}
	if t.root, err = t.add(who, "", nil); err == nil && t.root == nil {
		err = unix.ENOENT
	}
	return t, err
}

// add watches a directory, and if the watch is recursive those below it, whose
// content it reports. It gives nil for one that has gone, or is watched under a
// name that a later event will correct.
func (t *watchedTree) add(who *actor, name string, found report) (*watchedDirectory, error) {
	path := filepath.Join(t.realPath, name)
	var id int
	var content []os.DirEntry
	err := who.do(func() (err error) {
		// Linux asks this of a watcher by itself, but gVisor does not.
		if err := unix.Faccessat2(unix.AT_FDCWD, path, unix.R_OK, unix.AT_EACCESS); err != nil {
			return err
		}
		id, err = unix.InotifyAddWatch(t.inotify, path, changes|unix.IN_DELETE_SELF|unix.IN_MOVE_SELF|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW|unix.IN_EXCL_UNLINK)
		if err == nil && t.recursive {
			content, err = os.ReadDir(path)
		}
		return err
	})
	switch {
	case isMissing(err) || err == nil && t.directories[id] != nil:
		return nil, nil //nolint:nilnil // See above.
	case err != nil:
		return nil, explain(err, "watch", path)
	case len(t.directories) >= maxWatchedDirectories:
		return nil, failure(connect.CodeResourceExhausted, "cannot watch '%s': it holds more than %d directories", t.path, maxWatchedDirectories)
	}
	directory := &watchedDirectory{id: id, name: name}
	t.directories[id] = directory
	for _, entry := range content {
		if childName := filepath.Join(name, entry.Name()); found != nil && !isDraft(entry.Name()) {
			t.scanned[childName] = true
			if err := found(childName, eventCreate); err != nil {
				return nil, err
			}
		}
		if entry.IsDir() {
			if err := t.addChild(who, directory, entry.Name(), found); err != nil {
				return nil, err
			}
		}
	}
	return directory, nil
}

func (t *watchedTree) addChild(who *actor, parent *watchedDirectory, base string, found report) error {
	child, err := t.add(who, filepath.Join(parent.name, base), found)
	if child != nil {
		t.removeChild(parent, base)
		if parent.children == nil {
			parent.children = map[string]*watchedDirectory{}
		}
		parent.children[base] = child
	}
	return err
}

func (t *watchedTree) removeChild(parent *watchedDirectory, base string) {
	child := parent.children[base]
	if child == nil {
		return
	}
	for name := range child.children {
		t.removeChild(child, name)
	}
	delete(parent.children, base)
	delete(t.directories, child.id)
	_, _ = unix.InotifyRmWatch(t.inotify, uint32(child.id)) //nolint:gosec // Ids are positive. It fails if the directory is gone.
}

// interpret reports the changes in one read of events, or fails because the watch is over.
func (t *watchedTree) interpret(who *actor, events []byte, changed report) error {
	t.scannedBefore, t.scanned = t.scanned, map[string]bool{}
	for len(events) > 0 {
		var event unix.InotifyEvent
		size, err := binary.Decode(events, binary.NativeEndian, &event)
		if err != nil {
			return err
		}
		base := string(bytes.TrimRight(events[size:][:event.Len], "\x00"))
		events = events[size:][event.Len:]

		directory := t.directories[int(event.Wd)]
		switch leadsHere, isAncestor := t.ancestors[int(event.Wd)]; {
		case event.Mask&unix.IN_Q_OVERFLOW != 0:
			return errOverflow
		case isAncestor && base == leadsHere, directory == t.root && event.Mask&lost != 0:
			return failure(connect.CodeNotFound, "the watched directory '%s' was deleted or moved", t.path)
		case directory != nil && base != "":
			if err := t.interpretOne(who, directory, base, &event, changed); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *watchedTree) interpretOne(who *actor, directory *watchedDirectory, base string, event *unix.InotifyEvent, changed report) error {
	name := filepath.Join(directory.name, base)
	if isDraft(base) {
		if event.Mask&unix.IN_MOVED_FROM != 0 {
			t.drafts[event.Cookie] = strings.HasPrefix(base, replacingDraftMark)
		}
		return nil
	}
	if replaces, isUpload := t.drafts[event.Cookie]; isUpload {
		delete(t.drafts, event.Cookie)
		if !replaces {
			if err := changed(name, eventCreate); err != nil {
				return err
			}
		}
		return changed(name, eventWrite)
	}
	switch {
	case event.Mask&unix.IN_MODIFY != 0:
		return changed(name, eventWrite)
	case event.Mask&unix.IN_ATTRIB != 0:
		return changed(name, eventChmod)
	}
	reported := t.scanned[name] || t.scannedBefore[name]
	delete(t.scanned, name)
	delete(t.scannedBefore, name)
	if event.Mask&(unix.IN_DELETE|unix.IN_MOVED_FROM) != 0 {
		t.removeChild(directory, base)
		if event.Mask&unix.IN_DELETE != 0 {
			return changed(name, eventRemove)
		}
		return changed(name, eventRename)
	}
	if !reported || event.Mask&unix.IN_MOVED_TO != 0 {
		if err := changed(name, eventCreate); err != nil {
			return err
		}
	}
	if t.recursive && event.Mask&unix.IN_ISDIR != 0 {
		return t.addChild(who, directory, base, changed)
	}
	return nil
}
