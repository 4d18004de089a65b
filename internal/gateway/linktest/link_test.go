// Package linktest tests streams over a link that fails, with the real
// gateway at one end and the agent's real service at the other. It is a package
// of its own because that service reaps every child of the test program.
package linktest

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/agent/account"
	"hutch/internal/agent/files"
	"hutch/internal/agent/process"
	"hutch/internal/auth"
	"hutch/internal/gateway"
	"hutch/internal/gen/envdprocess"
	"hutch/internal/gen/hutchv1"
	"hutch/internal/sandbox"
)

type faultKind int

const (
	cut faultKind = iota
	reset
	halfClose
	pause
	// stall passes nothing more in either direction, and tells neither end.
	stall
	faultKinds
)

// A fault strikes one direction of a connection after it has passed some bytes.
type fault struct {
	kind  faultKind
	after int64
}

// A link is the route to one sandbox, and all that a gateway can reach.
type link struct {
	gateway.Sandboxes

	ctx     context.Context
	agent   string
	envd    envdprocess.ProcessClient
	native  hutchv1.ProcessServiceClient
	files   hutchv1.FileServiceClient
	sandbox atomic.Pointer[sandbox.Sandbox]
	struck  [faultKinds]atomic.Int64
	// frozen is held to stop all traffic.
	frozen sync.RWMutex

	mu sync.Mutex
	// random is nil on a link that fails only when told to.
	random *rand.Rand
	stalls int
	down   bool
	conns  []net.Conn
}

func newLink(t *testing.T) *link {
	mux := http.NewServeMux()
	accounts := account.NewDirectory(t.TempDir())
	process.Mount(mux, accounts)
	files.Mount(mux, accounts)
	agent := httptest.NewServer(mux)
	l := &link{ctx: t.Context(), agent: agent.Listener.Addr().String()}
	l.sandbox.Store(&sandbox.Sandbox{ID: "box", Phase: sandbox.Running})

	t.Cleanup(agent.Close)
	l.addGateway(t)
	return l
}

// addGateway starts one, and points the link's clients at it.
func (l *link) addGateway(t *testing.T) {
	master := auth.NewMaster([32]byte{1})
	front := httptest.NewServer(gateway.New(gateway.Config{Sandboxes: l, Master: master}).Handler(http.NotFoundHandler()))
	t.Cleanup(func() {
		l.setDown(true)
		front.Close()
	})
	client := doer(func(r *http.Request) (*http.Response, error) {
		r.Header.Set("E2b-Sandbox-Id", "box")
		r.Header.Set("E2b-Sandbox-Port", "49983")
		r.Header.Set("X-Access-Token", master.Token(auth.SandboxAccess, "box"))
		return front.Client().Do(r)
	})
	uncompressed := connect.WithAcceptCompression("gzip", nil, nil)
	l.envd = envdprocess.NewProcessClient(client, front.URL, uncompressed)
	l.native = hutchv1.NewProcessServiceClient(client, front.URL, uncompressed)
	l.files = hutchv1.NewFileServiceClient(client, front.URL, uncompressed)
}

type doer func(*http.Request) (*http.Response, error)

func (d doer) Do(r *http.Request) (*http.Response, error) { return d(r) }

func (l *link) Route(context.Context, string, func(*sandbox.Sandbox) error) (gateway.Route, error) {
	return l, nil
}
func (l *link) Sandbox() *sandbox.Sandbox { return l.sandbox.Load() }
func (l *link) Context() context.Context  { return l.ctx }

// setDown cuts every connection and refuses new ones, or ends that.
func (l *link) setDown(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.conns = nil
}

func (l *link) Dial(ctx context.Context, _ int) (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		return nil, errors.New("the node is unreachable")
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return nil, err
	}
	near, err := listener.AcceptTCP()
	if err != nil {
		return nil, err
	}
	l.conns = append(l.conns, near)
	far, err := dialer.DialContext(ctx, "tcp", l.agent)
	if err != nil {
		return nil, err
	}
	l.conns = append(l.conns, far)

	stalled := new(atomic.Bool)
	go l.carry(far.(*net.TCPConn), near, l.nextFault(), stalled)
	go l.carry(near, far.(*net.TCPConn), l.nextFault(), stalled)
	return conn, nil
}

func (l *link) nextFault() fault {
	if l.random == nil {
		return fault{after: 1 << 62}
	}
	// Every scale is as likely, so that faults strike headers as well as bulk.
	f := fault{faultKind(l.random.IntN(int(faultKinds))), l.random.Int64N(256 << l.random.IntN(8))}
	if f.kind == stall {
		if l.stalls == 0 {
			f.kind = cut
		} else {
			l.stalls--
		}
	}
	return f
}

// wire is where the link writes.
type wire struct {
	*link
	to      io.Writer
	stalled *atomic.Bool
}

func (w wire) Write(p []byte) (int, error) {
	w.frozen.RLock()
	defer w.frozen.RUnlock()
	if w.stalled.Load() {
		return len(p), nil
	}
	return w.to.Write(p)
}

func (l *link) carry(to, from *net.TCPConn, f fault, stalled *atomic.Bool) {
	out := wire{l, to, stalled}
	if _, err := io.CopyN(out, from, f.after); err == nil {
		l.struck[f.kind].Add(1)
		switch f.kind {
		case halfClose:
			_ = to.CloseWrite()
			_, _ = io.Copy(io.Discard, from)
		case pause:
			time.Sleep(100 * time.Millisecond)
			_, _ = io.Copy(out, from)
		case stall:
			stalled.Store(true)
		case reset:
			_, _ = to.SetLinger(0), from.SetLinger(0)
		}
	}
	if !stalled.Load() {
		_, _ = to.Close(), from.Close()
	}
}
