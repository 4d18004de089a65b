package files

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"hutch/internal/agent/account"
	"hutch/internal/gen/hutchv1"
)

// The events that one watch holds for its reader. The guest's kernel sets no bound of its own.
const (
	maxQueuedEvents = 32768
	maxQueuedBytes  = 8 << 20
)

var errStopped = failure(connect.CodeCanceled, "the watch was stopped")

// A watch moves events from the kernel into a queue until it ends.
type watch struct {
	service      *service
	account      *account.Account
	includeEntry bool
	inotify      *os.File
	// changed is signalled when the queue grows or the watch ends.
	changed chan struct{}

	mu     sync.Mutex
	tree   *watchedTree
	buffer []byte
	queue  []*hutchv1.FileEvent
	size   int
	// ended is why, and nil until then. The inotify descriptor is open while it is nil.
	ended error
}

// startWatch returns once the watch is armed.
func (s *service) startWatch(req *hutchv1.WatchRequest) (*watch, error) {
	who, path, err := s.begin(req.GetUser(), req.GetPath())
	if err != nil {
		return nil, err
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, explain(err, "watch", path)
	}
	w := &watch{
		service:      s,
		account:      who.Account,
		includeEntry: req.GetIncludeEntry(),
		inotify:      descriptor(fd).file(),
		changed:      make(chan struct{}, 1),
		buffer:       make([]byte, 16<<10),
	}
	if w.tree, err = watchTree(fd, who, path, req.GetRecursive()); err != nil {
		_ = w.inotify.Close()
		return nil, explain(err, "watch", path)
	}
	go w.run()
	return w, nil
}

func (w *watch) run() {
	defer w.inotify.Close()
	raw, err := w.inotify.SyscallConn()
	if err == nil {
		err = raw.Read(func(uintptr) bool {
			for w.pump() {
			}
			return w.hasEnded()
		})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end(err)
}

// pump makes one read of the kernel's events, and reports whether there were any.
func (w *watch) pump() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended != nil {
		return false
	}
	n, err := unix.Read(w.tree.inotify, w.buffer)
	if errors.Is(err, unix.EAGAIN) {
		return false
	}
	if err == nil {
		if w.includeEntry {
			w.account.Names = w.service.accounts.Names()
		}
		who := w.service.actAs(w.account)
		defer who.rest()
		err = w.tree.interpret(who, w.buffer[:n], func(name string, change hutchv1.FileEventType) error {
			event := &hutchv1.FileEvent{Name: printable(name), Type: change}
			if w.includeEntry && change != eventRemove && change != eventRename {
				event.Entry, _ = who.describe(filepath.Join(w.tree.path, name)) // it may be gone already
			}
			return w.push(event)
		})
	}
	if err != nil && !errors.Is(err, unix.EINTR) {
		w.end(explain(err, "watch", w.tree.path))
	}
	return true
}

func (w *watch) push(event *hutchv1.FileEvent) error {
	if len(w.queue) >= maxQueuedEvents || w.size >= maxQueuedBytes {
		return errOverflow
	}
	w.queue = append(w.queue, event)
	w.size += proto.Size(event)
	w.signal()
	return nil
}

func (w *watch) signal() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// end needs the lock. The first reason stands.
func (w *watch) end(reason error) {
	if w.ended == nil {
		w.ended, w.tree = reason, nil
		_ = w.inotify.SetReadDeadline(time.Unix(1, 0))
		w.signal()
	}
}

func (w *watch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.end(errStopped)
}

func (w *watch) hasEnded() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ended != nil
}

// take gives a message's worth of events, or once there are no more, why the watch
// ended. They stay if that message would be over maxBytes, unless that is zero.
func (w *watch) take(maxBytes uint32) (*hutchv1.PollWatcherResponse, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		w.queue = nil
		return &hutchv1.PollWatcherResponse{}, w.ended
	}
	count, size := 0, 0
	for ; count < len(w.queue) && size < batchSize; count++ {
		size += proto.Size(w.queue[count])
	}
	batch := &hutchv1.PollWatcherResponse{Events: w.queue[:count:count], More: count < len(w.queue)}
	if needed := uint32(proto.Size(batch)); maxBytes > 0 && needed > maxBytes {
		return &hutchv1.PollWatcherResponse{NeededBytes: needed}, nil
	}
	w.queue, w.size = w.queue[count:], w.size-size
	return batch, nil
}
