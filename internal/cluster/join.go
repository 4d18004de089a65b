package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
)

// JoinFunc records a node, and gives what it should keep ready, if anything.
type JoinFunc func(ctx context.Context, id, address string) (*nodev1.Source, error)

type callerKey struct{}

type joinService struct{ join JoinFunc }

func (s joinService) Join(ctx context.Context, request *nodev1.JoinRequest) (*nodev1.JoinResponse, error) {
	if _, _, err := net.SplitHostPort(request.GetAddress()); err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	warm, err := s.join(ctx, ctx.Value(callerKey{}).(string), request.GetAddress())
	return &nodev1.JoinResponse{Warm: warm}, err
}

// NewControlServer lets nodes join.
func NewControlServer(self *Identity, join JoinFunc) *Server {
	_, handler := nodev1.NewClusterServiceHandler(joinService{join})
	return newServer(self, nodeSuffix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := strings.TrimSuffix(callerName(r.TLS), nodeSuffix)
		handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, id)))
	}))
}

// Join asks the first of the control addresses that will to record the node. If the
// node's address has no host, it gets this machine's address on the way to control.
func Join(ctx context.Context, self *Identity, controls []string, address string) (warm *nodev1.Source, err error) {
	for _, control := range controls {
		joined, failure := joinAt(ctx, self, control, address)
		if failure == nil {
			return joined.GetWarm(), nil
		}
		err = errors.Join(err, fmt.Errorf("%s: %w", control, failure))
	}
	return nil, err
}

func joinAt(ctx context.Context, self *Identity, control, address string) (*nodev1.JoinResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*connectPatience)
	defer cancel()
	config := self.clientTLS(controlName)
	config.NextProtos = []string{"h2"}
	conn, err := (&tls.Dialer{NetDialer: &net.Dialer{Timeout: connectPatience}, Config: config}).DialContext(ctx, "tcp", control)
	if _, foreign := errors.AsType[*tls.CertificateVerificationError](err); foreign {
		return nil, errors.New("it is not this cluster's control: check that both have the same cluster key and bucket")
	} else if err != nil {
		return nil, err
	}
	defer conn.Close()
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = net.JoinHostPort(conn.LocalAddr().(*net.TCPAddr).IP.String(), port)
	}
	transport := newTransport(config)
	transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	client := nodev1.NewClusterServiceClient(&http.Client{Transport: transport}, "https://"+control, clientOptions)
	return client.Join(ctx, &nodev1.JoinRequest{Address: address})
}
