package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"hutch/internal/gen/hutchv1"
	"hutch/internal/tunnel"
)

// PortPair is a local port and the guest's port that it leads to.
type PortPair struct {
	// Local is zero for any that is free.
	Local, Guest uint16
}

// UnmarshalText reads PORT, LOCAL:PORT or :PORT.
func (p *PortPair) UnmarshalText(text []byte) error {
	local, guest, both := strings.Cut(string(text), ":")
	if !both {
		guest = local
	} else if local == "" {
		local = "0"
	}
	from, localErr := strconv.ParseUint(local, 10, 16)
	to, guestErr := strconv.ParseUint(guest, 10, 16)
	if localErr != nil || guestErr != nil || to == 0 {
		return fmt.Errorf("%q is not PORT, LOCAL:PORT or :PORT, with ports up to 65535", text)
	}
	*p = PortPair{Local: uint16(from), Guest: uint16(to)}
	return nil
}

// Reach fails unless the sandbox is running, or wakes on traffic.
func (s *Sandbox) Reach(ctx context.Context) error {
	_, err := persist(ctx, s, s.processes.ListProcesses, &hutchv1.ListProcessesRequest{})
	return err
}

// Forward joins each connection that the listener accepts to a port of the guest,
// until ctx ends or the sandbox is found to be gone. Other failures go to warn.
func (s *Sandbox) Forward(ctx context.Context, listener net.Listener, port uint16, warn func(error)) error {
	var open sync.WaitGroup
	defer open.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		local, err := listener.Accept()
		if err != nil {
			stop(err)
			return context.Cause(ctx)
		}
		open.Go(func() {
			guest, err := s.dial(ctx, port)
			if err == nil {
				tunnel.Join(ctx, local, guest)
				return
			}
			tunnel.Reset(local)
			if err = s.explain(ctx, err); errors.Is(err, errGone) {
				stop(err)
			} else if ctx.Err() == nil {
				warn(err)
			}
		})
	}
}

func (s *Sandbox) dial(ctx context.Context, port uint16) (net.Conn, error) {
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { conn = got.Conn }})
	request, err := s.request(ctx, http.MethodGet, tunnel.Path, url.Values{"port": {strconv.Itoa(int(port))}}, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", tunnel.Protocol)
	response, err := s.client.send(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		return nil, errors.Join(fmt.Errorf("the server answered %s instead of opening a tunnel", response.Status), response.Body.Close())
	}
	return tunnel.Buffered(conn, response.Body), nil
}
