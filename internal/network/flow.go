package network

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"hutch/internal/tunnel"
)

// How long a server that stopped reading has to finish its answer.
const lastWords = time.Second

// flow is one TCP connection that a guest opened.
type flow struct {
	link  *Link
	guest *net.TCPConn
	// Where the guest aimed it.
	to     netip.AddrPort
	ctx    context.Context
	cancel context.CancelFunc
	// Nil until it is decided. Written under link.mu.
	route *route
}

func (l *Link) carry(conn *net.TCPConn) {
	to := conn.LocalAddr().(*net.TCPAddr).AddrPort()
	f := &flow{link: l, guest: conn, to: netip.AddrPortFrom(to.Addr().Unmap(), to.Port())}
	f.ctx, f.cancel = context.WithCancel(l.life)
	defer f.end()
	forget, err := l.admit(f)
	if err != nil {
		l.refuse(describe(f.to, ""), err)
		return
	}
	defer forget()
	if name, err := f.serve(); err != nil && f.ctx.Err() == nil {
		l.refuse(describe(f.to, name), err)
	}
}

// end closes the guest's side, with a reset unless the flow has finished well.
func (f *flow) end() {
	f.cancel()
	_ = f.guest.Close()
}

func (f *flow) finishWell() { _ = f.guest.SetLinger(-1) }

// serve returns the name that the guest asked for, and the reason if it got nowhere.
func (f *flow) serve() (name string, err error) {
	exit, p := f.link.network.exit, f.link.awaitPolicy()
	if p == nil {
		return "", errNoPolicy
	}
	if addr := f.to.Addr(); f.to.Port() == dnsPort && (addr == nodeAddr || !p.allowsAddr(addr) && p.listsDNSServer(addr)) {
		f.link.answerStream(f.ctx, addr, f.guest)
		f.finishWell()
		return "", nil
	}
	var head []byte
	var isHTTP bool
	if exit.needsName(p, f.to) {
		name, head, isHTTP = peekName(f.guest, f.to.Port())
		if p = f.link.policy.Load(); p == nil {
			return name, errNoPolicy
		}
	}
	r, err := exit.route(f.ctx, p, f.to, name)
	if err != nil {
		return name, err
	}
	if !f.link.commit(f, r) {
		return name, errPolicyChanged
	}
	if r.intercept || isHTTP && (r.host != "" || r.socks == nil && exit.proxied(r.target)) {
		return name, f.relayHTTP(p, head)
	}
	upstream, err := exit.connect(f.ctx, r)
	if err != nil {
		return name, unreachable(err)
	}
	f.splice(upstream, head)
	return name, nil
}

// unreachable drops the host's own address and port from a failure to dial.
func unreachable(err error) error {
	if failure, ok := err.(*net.OpError); ok { //nolint:errorlint // A wrapped one names the proxy, which is worth keeping.
		err = failure.Err
	}
	return fmt.Errorf("it could not be reached: %w", err)
}

// splice copies both ways, in the kernel where both sides are plain TCP. Unlike
// tunnel.Join, it lets a server that has stopped reading finish its answer.
func (f *flow) splice(upstream net.Conn, head []byte) {
	defer upstream.Close()
	defer context.AfterFunc(f.ctx, func() { tunnel.Reset(upstream) })()

	sent := make(chan error, 1)
	go func() {
		err := pump(upstream, f.guest, head)
		if err != nil {
			_ = upstream.SetReadDeadline(time.Now().Add(lastWords))
		}
		sent <- err
	}()
	if pump(f.guest, upstream, nil) == nil && <-sent == nil {
		f.finishWell()
	} else {
		tunnel.Reset(upstream)
	}
}

func pump(to, from net.Conn, head []byte) error {
	if len(head) > 0 {
		if _, err := to.Write(head); err != nil {
			return err
		}
	}
	if _, err := io.Copy(to, from); err != nil {
		return err
	}
	// This fails only if the peer has gone, which the other direction reports.
	_ = to.(interface{ CloseWrite() error }).CloseWrite()
	return nil
}
