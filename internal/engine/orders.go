package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"hutch/internal/engine/order"
)

// orderTimeout ends the wait for a kernel that has hung. It allows for saving
// a large guest to a slow disk.
const orderTimeout = 30 * time.Minute

// Save writes the guest's state into an empty directory. The guest lives whatever
// happens. The new state may share packs, which are paths of earlier states' files.
// diskBytes is as in order.Reply.
func (g *Guest) Save(dir string, how order.Order, packs []string) (diskBytes int64, err error) {
	how.Verb, how.Packs = order.Save, map[string]int64{}
	offered := map[string]string{}
	for _, path := range packs {
		info, err := os.Stat(path)
		if err != nil {
			return 0, err
		}
		name := order.StatePrefix + info.Name()
		how.Packs[name], offered[name] = info.Size(), path
	}
	writing, written := context.WithCancel(context.Background())
	// A frozen guest is about to end, and its cache with it.
	if !how.Freeze {
		go g.record.Cgroup.spareCache(writing, dir)
	}
	reply, err := g.carryOut(context.Background(), how, func(name string) (*os.File, error) {
		return openStateFile(dir, name, create)
	})
	written()
	for _, name := range reply.Keeps {
		err = errors.Join(err, os.Link(offered[name], filepath.Join(dir, filepath.Base(offered[name]))))
	}
	return reply.DiskBytes, err
}

// Thaw lets the guest go on if a Save froze it.
func (g *Guest) Thaw() error {
	_, err := g.carryOut(context.Background(), order.Order{Verb: order.Thaw}, func(string) (*os.File, error) { return nil, errNoFile })
	return err
}

// Export writes the guest's writable layer as a tar, in which a deletion is a
// 0:0 character device, and closes the file. The guest chose the content, so it
// is not to be trusted.
func (g *Guest) Export(ctx context.Context, to *os.File) error {
	defer to.Close()
	_, err := g.carryOut(ctx, order.Order{Verb: order.Export}, func(string) (*os.File, error) { return to, nil })
	return err
}

// An opener gives a file that the engine wants, to be closed once it is sent.
type opener func(name string) (*os.File, error)

var errNoFile = errors.New("there is no such file")

var stateFileName = regexp.MustCompile(`^` + order.StatePrefix + `([a-z0-9_]{1,32})$`)

func openStateFile(dir, name string, open func(path string) (*os.File, error)) (*os.File, error) {
	match := stateFileName.FindStringSubmatch(name)
	if match == nil || dir == "" {
		return nil, errNoFile
	}
	return open(filepath.Join(dir, match[1]))
}

func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// atOrders calls use with an address of the guest's socket. Its path may be too long for one.
func (g *Guest) atOrders(use func(*net.UnixAddr) error) error {
	dir, err := os.Open(g.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: "unixpacket", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), ordersName)})
}

func (g *Guest) listenForOrders() (socket *os.File, err error) {
	err = g.atOrders(func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix(address.Net, address)
		if err != nil {
			return err
		}
		listener.SetUnlinkOnClose(false)
		defer listener.Close()
		socket, err = listener.File()
		return err
	})
	return socket, err
}

func (g *Guest) carryOut(ctx context.Context, o order.Order, open opener) (last order.Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	err = g.atOrders(func(address *net.UnixAddr) error {
		conn, err := net.DialUnix(address.Net, nil, address)
		if err != nil {
			return g.explainSilence(ctx, err)
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
		return g.converse(ctx, conn, o, open, &last)
	})
	if err != nil {
		return order.Reply{}, fmt.Errorf("%s: %w", o.Verb, err)
	}
	return last, nil
}

func (g *Guest) converse(ctx context.Context, conn *net.UnixConn, o order.Order, open opener, reply *order.Reply) error {
	if err := send(conn, o, nil); err != nil {
		return g.explainSilence(ctx, err)
	}
	packet := make([]byte, order.MaxPacket)
	for wanted := 0; ; {
		size, err := conn.Read(packet)
		if errors.Is(err, io.EOF) {
			size, err = conn.Read(packet)
		}
		if err != nil {
			return g.explainSilence(ctx, err)
		}
		*reply = order.Reply{}
		if err := json.Unmarshal(packet[:size], reply); err != nil {
			return err
		}
		switch wanted += len(reply.Wants); {
		case strings.Contains(reply.Error, syscall.ENOSPC.Error()):
			// The kernel's errors reach the engine as text.
			return syscall.ENOSPC
		case reply.Error != "":
			return errors.New(reply.Error)
		case len(reply.Wants) == 0:
			return nil
		case wanted > order.MaxFiles:
			return errors.New("the engine wants too many files")
		}
		if err := grant(conn, reply.Wants, open); err != nil {
			return err
		}
	}
}

func grant(conn *net.UnixConn, names []string, open opener) error {
	var granted order.Grant
	var fds []int
	for _, name := range names {
		file, err := open(name)
		if errors.Is(err, errNoFile) {
			continue
		} else if err != nil {
			return err
		}
		defer file.Close()
		granted.Names, fds = append(granted.Names, name), append(fds, int(file.Fd()))
	}
	return send(conn, granted, fds)
}

func send(conn *net.UnixConn, message any, fds []int) error {
	packet, err := json.Marshal(message)
	if err == nil {
		_, _, err = conn.WriteMsgUnix(packet, syscall.UnixRights(fds...), nil)
	}
	return err
}

// explainSilence says why the engine did not answer. If it has died, Done is closed on return.
func (g *Guest) explainSilence(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-g.done:
		return errors.New(g.Cause())
	case <-time.After(5 * time.Second):
		return err
	}
}
