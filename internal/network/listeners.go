package network

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const (
	// After an error such as running out of descriptors.
	retryPause = 50 * time.Millisecond
	// Bounds the work that a flood of UDP can cause.
	udpReportPause = time.Millisecond
	// Room for a burst of queries from many guests.
	dnsBufferSize = 4 << 20
)

// listeners are the sockets in the hub that serve all guests.
type listeners struct {
	sockets []io.Closer
	loops   sync.WaitGroup
}

func (n *Network) listen() (*listeners, error) {
	ls := new(listeners)
	serve := func(socket io.Closer, step func() error) {
		ls.sockets = append(ls.sockets, socket)
		ls.loops.Go(func() {
			for err := step(); !errors.Is(err, net.ErrClosed); err = step() {
				if err != nil {
					time.Sleep(retryPause)
				}
			}
		})
	}
	err := inside(n.hub.ns, func() error {
		ctx := context.Background()
		tcp, err := withOption(unix.SOL_IP, unix.IP_TRANSPARENT, 1).Listen(ctx, "tcp4", netip.AddrPortFrom(nodeAddr, proxyPort).String())
		if err != nil {
			return err
		}
		serve(tcp, n.acceptor(tcp.(*net.TCPListener)))

		udp, err := withOption(unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, dnsBufferSize).ListenPacket(ctx, "udp4", fmt.Sprintf(":%d", dnsPort))
		if err != nil {
			return err
		}
		queries := ipv4.NewPacketConn(udp)
		serve(udp, n.queryReader(queries))
		if err := queries.SetControlMessage(ipv4.FlagDst, true); err != nil {
			return err
		}

		raw, err := net.ListenIP("ip4:udp", nil)
		if err != nil {
			return err
		}
		serve(raw, n.udpReporter(raw))
		return nil
	})
	if err != nil {
		ls.close()
		return nil, fmt.Errorf("listening for the sandboxes' traffic: %w", err)
	}
	return ls, nil
}

func (ls *listeners) close() {
	for _, socket := range ls.sockets {
		_ = socket.Close()
	}
	ls.loops.Wait()
}

func withOption(level, option, value int) *net.ListenConfig {
	config := &net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) (err error) {
		return errors.Join(raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), level, option, value) }), err)
	}}
	config.SetMultipathTCP(false)
	return config
}

func (n *Network) acceptor(listener *net.TCPListener) func() error {
	return func() error {
		conn, err := listener.AcceptTCP()
		if err != nil {
			return err
		}
		// Unless it ends well the guest must see a reset, even if this process dies,
		// or a download that was cut would look whole.
		_ = conn.SetLinger(0)
		if l := n.linkOf(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()); l != nil {
			go l.carry(conn)
		} else {
			_ = conn.Close()
		}
		return nil
	}
}

func (n *Network) queryReader(conn *ipv4.PacketConn) func() error {
	buffer := make([]byte, maxUDPSize)
	return func() error {
		size, info, from, err := conn.ReadFrom(buffer)
		if err != nil || info == nil {
			return err
		}
		l := n.linkOf(from.(*net.UDPAddr).AddrPort().Addr())
		if l == nil {
			return nil
		}
		done, err := l.admitLookup()
		if err != nil {
			l.refuse("a lookup", err)
			return nil
		}
		packet := bytes.Clone(buffer[:size])
		go func() {
			defer done()
			server, _ := netip.AddrFromSlice(info.Dst.To4())
			if reply := l.answerPacket(server, packet); reply != nil {
				_, _ = conn.WriteTo(reply, &ipv4.ControlMessage{Src: info.Dst}, from)
			}
		}()
		return nil
	}
}

// udpReporter logs the UDP that the hub's kernel refuses for want of a listener.
func (n *Network) udpReporter(raw *net.IPConn) func() error {
	// The filter lets through no IP options.
	const portOffset = ipv4.HeaderLen + 2
	var header [portOffset + 2]byte
	return func() error {
		size, _, _, _, err := raw.ReadMsgIP(header[:], nil)
		if err != nil || size < len(header) {
			return err
		}
		to := netip.AddrPortFrom(netip.AddrFrom4([4]byte(header[ipDestination:])), binary.BigEndian.Uint16(header[portOffset:]))
		if l := n.linkOf(netip.AddrFrom4([4]byte(header[ipSource:]))); l != nil && to.Port() != dnsPort {
			l.refuse("UDP to "+to.String(), errors.New("only TCP and DNS leave a sandbox"))
			time.Sleep(udpReportPause)
		}
		return nil
	}
}
