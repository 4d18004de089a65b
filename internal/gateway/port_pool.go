package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"hutch/internal/clock"
)

const (
	// A server that is just starting has about a second to listen.
	portDials, firstRedial = 5, 60 * time.Millisecond
	// portIdleTime is shorter than any common server's, so that a request is never
	// sent down a connection which the server is closing.
	portIdleTime = time.Second

	portBufferSize = 128 << 10
)

// portPool is a link's connections to the guest's own servers. They are counted
// apart from the agent's, so that visitors cannot lock a sandbox's owner out.
type portPool struct {
	requests  atomic.Int64
	once      sync.Once
	transport *http.Transport
}

func (l *link) portTransport() *http.Transport {
	l.ports.once.Do(func() {
		l.ports.transport = &http.Transport{
			DialContext: l.dialPort,
			// The link is private, and a guest has no name that a certificate could vouch for.
			TLSClientConfig:        &tls.Config{InsecureSkipVerify: true},
			TLSHandshakeTimeout:    holdLimit,
			DisableCompression:     true,
			MaxIdleConnsPerHost:    64,
			MaxIdleConns:           128,
			IdleConnTimeout:        portIdleTime,
			MaxResponseHeaderBytes: 256 << 10,
		}
	})
	return l.ports.transport
}

func (l *link) dialPort(ctx context.Context, _, address string) (net.Conn, error) {
	_, portText, _ := net.SplitHostPort(address)
	port, err := strconv.Atoi(portText)
	if err != nil {
		return nil, err
	}
	for dials, pause := 1, firstRedial; ; dials, pause = dials+1, 2*pause {
		conn, err := l.dial(ctx, port)
		if dials == portDials || !errors.Is(err, syscall.ECONNREFUSED) || clock.Sleep(ctx, pause) != nil {
			return conn, err
		}
	}
}

type bufferPool struct {
	pool sync.Pool
}

var portBuffers = &bufferPool{sync.Pool{New: func() any { return new([portBufferSize]byte) }}}

func (p *bufferPool) Get() []byte       { return p.pool.Get().(*[portBufferSize]byte)[:] }
func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[portBufferSize]byte)(buffer)) }
