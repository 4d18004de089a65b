package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
)

var testKey = strings.Repeat("k", MinKeyLength)

// fakeNode has a guest whose port 80 hands its connections to the test.
type fakeNode struct {
	nodev1.UnimplementedNodeServiceHandler
	guest net.Listener
}

func (fakeNode) Volumes() nodev1.VolumeServiceClient {
	return nodev1.UnimplementedVolumeServiceHandler{}
}

func (n fakeNode) Dial(_ context.Context, run *nodev1.Run, port int) (net.Conn, error) {
	switch {
	case run.GetSandboxId() == "frozen":
		return nil, connect.NewError(connect.CodeUnavailable, errors.New("frozen"))
	case run.GetNumber() != 7:
		return nil, connect.NewError(connect.CodeNotFound, errors.New("gone"))
	case port != 80:
		return nil, syscall.ECONNREFUSED
	}
	return net.Dial("tcp", n.guest.Addr().String())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startNode(t *testing.T) (server *Server, address string, guest net.Listener) {
	listener, guest := must(Listen(t.Context(), "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	server = NewNodeServer(must(NodeIdentity(testKey, "here", "a")), fakeNode{guest: guest}, nodev1.UnimplementedImageServiceHandler{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = errors.Join(listener.Close(), guest.Close()) })
	return server, listener.Addr().String(), guest
}

var run = &nodev1.Run{SandboxId: "box", Number: 7}

func TestOnlyThisClustersControlReachesTheNamedNode(t *testing.T) {
	_, address, _ := startNode(t)
	control := must(ControlIdentity(testKey, "here"))
	if _, err := NewClient(control, "a", address).Status(t.Context(), &nodev1.StatusRequest{}); connect.CodeOf(err) != connect.CodeUnimplemented {
		t.Errorf("the node's own error came back as %v", err)
	}
	otherKey := must(ControlIdentity(strings.ToUpper(testKey), "here"))
	otherKey.authority = control.authority
	for name, client := range map[string]*Client{
		"another id":           NewClient(control, "b", address),
		"another key":          NewClient(otherKey, "a", address),
		"another installation": NewClient(must(ControlIdentity(testKey, "there")), "a", address),
		"a node":               NewClient(must(NodeIdentity(testKey, "here", "b")), "a", address),
	} {
		_, callErr := client.Status(t.Context(), &nodev1.StatusRequest{})
		_, dialErr := client.Dial(t.Context(), run, 80)
		if connect.CodeOf(callErr) != connect.CodeUnavailable || connect.CodeOf(dialErr) != connect.CodeUnavailable {
			t.Errorf("%s: got %v and %v", name, callErr, dialErr)
		}
	}
}

func TestDial(t *testing.T) {
	server, address, guest := startNode(t)
	client := NewClient(must(ControlIdentity(testKey, "here")), "a", address)
	open := func() (near net.Conn, far *net.TCPConn) {
		near, far = must(client.Dial(t.Context(), run, 80)), must(guest.Accept()).(*net.TCPConn)
		t.Cleanup(func() { _ = errors.Join(near.Close(), far.Close()) })
		return near, far
	}
	if _, err := client.Dial(t.Context(), &nodev1.Run{SandboxId: "box"}, 80); connect.CodeOf(err) != connect.CodeNotFound {
		t.Errorf("a missing run gives %v", err)
	}
	if _, err := client.Dial(t.Context(), &nodev1.Run{SandboxId: "frozen"}, 80); connect.CodeOf(err) != connect.CodeUnavailable {
		t.Errorf("a frozen run gives %v", err)
	}
	if _, err := client.Dial(t.Context(), run, 81); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a closed port gives %v", err)
	}

	sent := make([]byte, 8<<20)
	rand.Read(sent)
	near, far := open()
	go func() {
		must(far.Write(must(io.ReadAll(far))))
		far.Close()
	}()
	must(near.Write(sent))
	must(0, near.(*stream).CloseWrite())
	if got, err := io.ReadAll(near); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("after a half close, %d bytes came back: %v", len(got), err)
	}

	near, far = open()
	must(0, errors.Join(far.SetLinger(0), far.Close()))
	if _, err := io.ReadAll(near); err == nil {
		t.Error("a guest's reset reads as a clean end")
	}

	near, _ = open()
	must(0, server.Close())
	if _, err := io.ReadAll(near); err == nil {
		t.Error("a node's end reads as the guest's")
	}
	if _, err := client.Dial(t.Context(), run, 80); connect.CodeOf(err) != connect.CodeUnavailable || errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a node that is down gives %v", err)
	}
}
