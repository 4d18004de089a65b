package harness

import (
	"context"
	"errors"
	"net"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// InNetns calls f in the network namespace at path, or here if path is empty.
// Sockets that f itself opens stay in that namespace.
func InNetns(path string, f func() error) error {
	if path == "" {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	target, err := netns.GetFromPath(path)
	if err != nil {
		return err
	}
	defer target.Close()
	if err := netns.Set(target); err != nil {
		return err
	}
	return errors.Join(f(), netns.Set(home))
}

// Dial connects from the server's network namespace.
func (s *Server) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = InNetns(s.Netns, func() error {
		// The fallback to another address family would dial from another thread.
		conn, err = (&net.Dialer{FallbackDelay: -1}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

func (s *Server) enterNetns(argv []string) []string {
	if s.Netns == "" {
		return argv
	}
	return append([]string{"nsenter", "--net=" + s.Netns}, argv...)
}

func links(netnsPath string) (names []string, err error) {
	err = InNetns(netnsPath, func() error {
		all, err := netlink.LinkList()
		for _, link := range all {
			names = append(names, link.Attrs().Name)
		}
		return err
	})
	return names, err
}
