// Package lobby bounds the connections of a web server, so that callers with no
// credential cannot crowd out those with one. Checking credentials is left to the
// handlers, which call Admit.
//
// A connection starts in the lobby. A full lobby turns nobody away, since the
// newcomer may have a credential: it drops a connection of the address that has most
// there, one that lies idle or else the stalest. An admitted connection leaves the
// lobby, if its team's share of the seats allows, and is never dropped.
package lobby

import (
	"container/list"
	"context"
	"hash/maphash"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"hutch/internal/share"
)

// Limits are the sizes of a Lobby.
type Limits struct {
	// Places bounds the connections in the lobby and their HTTP/2 requests, together.
	Places int
	// Seats is shared by the teams' admitted connections.
	Seats int64
	// Stall is how long a connection that has shown no credential may take nothing.
	Stall time.Duration
	// Idle is the time after its last reply from which a connection is the first to go.
	// Any sooner, the reply may still be on its way, or a proxy about to send the next request.
	Idle time.Duration
}

// A Lobby may serve several listeners.
type Lobby struct {
	limits  Limits
	seats   *share.Pool
	seed    maphash.Seed
	warning rate.Sometimes

	mu sync.Mutex
	// Addresses are hashed into a fixed set of groups, so that the largest is soon found.
	groups [256]group
	taken  int
}

type group struct {
	// Both have the stalest first. Those of conns that are between requests are also in idle.
	conns, idle list.List
	taken       int
}

// leastNeeded spares a WebSocket, however old, while a browser's spare connection can go.
func (g *group) leastNeeded(idleTime time.Duration) *conn {
	if first := g.idle.Front(); first != nil && time.Since(first.Value.(*conn).idleSince) >= idleTime {
		return first.Value.(*conn)
	}
	return g.conns.Front().Value.(*conn)
}

// New returns a Lobby.
func New(limits Limits) *Lobby {
	return &Lobby{limits: limits, seats: share.NewPool(limits.Seats), seed: maphash.MakeSeed(), warning: rate.Sometimes{Interval: time.Minute}}
}

// conn keeps the methods of a TCP connection, CloseWrite among them.
type conn struct {
	*net.TCPConn
	lobby  *Lobby
	group  *group
	seated atomic.Bool
	// gathering is nil outside Gather.
	gathering atomic.Pointer[bursts]

	// The rest is under lobby.mu. The place is nil once it has left the lobby.
	place, idlePlace *list.Element
	idleSince        time.Time
	taken            int
	team             string
}

// Listener gives connections that start in the lobby. Its server needs Install.
func (l *Lobby) Listener(tcp *net.TCPListener) net.Listener { return listener{tcp, l} }

type listener struct {
	*net.TCPListener
	lobby *Lobby
}

func (ln listener) Accept() (net.Conn, error) {
	tcp, err := ln.AcceptTCP()
	if err != nil {
		return nil, err
	}
	l := ln.lobby
	c := &conn{TCPConn: tcp, lobby: l, group: l.groupOf(tcp.RemoteAddr().(*net.TCPAddr).AddrPort().Addr())}
	c.limitStall(l.limits.Stall)
	l.mu.Lock()
	c.place = c.group.conns.PushBack(c)
	l.mu.Unlock()
	c.occupy(1)
	return c, nil
}

func (l *Lobby) groupOf(addr netip.Addr) *group {
	if addr = addr.Unmap(); addr.Is6() {
		// One machine has a whole network.
		addr = netip.PrefixFrom(addr, 64).Masked().Addr()
	}
	return &l.groups[maphash.Comparable(l.seed, addr)%uint64(len(l.groups))]
}

type connKey struct{}

// Install ties the requests of a server, which has its handler, to their connections.
func Install(web *http.Server) {
	web.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, beneathTLS(c))
	}
	web.ConnState = func(c net.Conn, state http.ConnState) {
		if c, ok := beneathTLS(c).(*conn); ok && !c.seated.Load() {
			c.lobby.mu.Lock()
			defer c.lobby.mu.Unlock()
			c.setIdle(state == http.StateIdle)
		}
	}
	next := web.Handler
	web.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch c := standing(r.Context()); {
		case c == nil:
		case r.ProtoMajor == 1:
			c.occupy(0)
		default:
			c.occupy(1)
			// The handler's return is too early: its reply may still wait for the caller.
			context.AfterFunc(r.Context(), func() { c.occupy(-1) })
		}
		next.ServeHTTP(w, r)
	})
}

func beneathTLS(c net.Conn) net.Conn {
	if secure, ok := c.(interface{ NetConn() net.Conn }); ok {
		return secure.NetConn()
	}
	return c
}

// standing gives a request's connection, unless that has a seat.
func standing(ctx context.Context) *conn {
	if c, ok := ctx.Value(connKey{}).(*conn); ok && !c.seated.Load() {
		return c
	}
	return nil
}

// Admit notes that a request has shown a credential of a team, or with "" one that
// names no team. Its caller may read as slowly as it likes from then on.
func Admit(ctx context.Context, team string) {
	c := standing(ctx)
	if c == nil {
		return
	}
	c.limitStall(0)
	l := c.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.place != nil && l.seats.Take(1, team) {
		c.leave()
		c.team = team
		c.seated.Store(true)
	}
}

// limitStall has the kernel end the connection when its peer takes nothing for that
// long. A deadline would be undone by handlers that set their own.
func (c *conn) limitStall(limit time.Duration) {
	c.setOption(unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds()))
}

// setOption can fail only on a connection that is closed.
func (c *conn) setOption(level, option, value int) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), level, option, value) })
	}
}

// occupy changes the places of a connection that is in the lobby, and counts as a sign of life.
func (c *conn) occupy(more int) {
	l := c.lobby
	var dropped *conn
	l.mu.Lock()
	if c.place != nil {
		c.count(more)
		c.group.conns.MoveToBack(c.place)
	}
	if l.taken > l.limits.Places {
		dropped = l.largestGroup().leastNeeded(l.limits.Idle)
		dropped.leave()
	}
	l.mu.Unlock()
	if dropped != nil {
		l.warning.Do(func() {
			slog.Warn("too many connections: dropping those that have shown no credential, or are past their team's share", "address", dropped.RemoteAddr().String())
		})
		// A reset frees the kernel's buffers, and a cut reply does not look whole.
		_ = dropped.SetLinger(0)
		_ = dropped.TCPConn.Close()
	}
}

func (l *Lobby) largestGroup() *group {
	largest := &l.groups[0]
	for i := range l.groups {
		if l.groups[i].taken > largest.taken {
			largest = &l.groups[i]
		}
	}
	return largest
}

func (c *conn) count(more int) {
	c.taken += more
	c.group.taken += more
	c.lobby.taken += more
}

func (c *conn) setIdle(idle bool) {
	if c.idlePlace != nil {
		c.group.idle.Remove(c.idlePlace)
		c.idlePlace = nil
	}
	if idle && c.place != nil {
		c.idlePlace, c.idleSince = c.group.idle.PushBack(c), time.Now()
	}
}

func (c *conn) leave() {
	c.setIdle(false)
	c.count(-c.taken)
	c.group.conns.Remove(c.place)
	c.place = nil
}

func (c *conn) Close() error {
	l := c.lobby
	l.mu.Lock()
	if c.place != nil {
		c.leave()
	} else if c.seated.Swap(false) {
		l.seats.Give(1, c.team)
	}
	l.mu.Unlock()
	return c.TCPConn.Close()
}
