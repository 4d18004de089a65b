package interpreter

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"
)

// kernelHost is where kernels listen that may not know Unix sockets. The gateway
// reaches a guest's own address, 127.0.0.1 and ::1, and so never this one.
const kernelHost = "127.77.0.1"

// connectionFile tells a Jupyter kernel where to listen.
type connectionFile struct {
	Transport string     `json:"transport"`
	IP        string     `json:"ip"`
	Shell     int        `json:"shell_port"`
	IOPub     int        `json:"iopub_port"`
	Control   int        `json:"control_port"`
	Stdin     int        `json:"stdin_port"`
	Heartbeat int        `json:"hb_port"`
	Key       signingKey `json:"key"`
	Scheme    string     `json:"signature_scheme"`
}

func newConnectionFile(transport, dir string) (connectionFile, error) {
	c := connectionFile{Transport: transport, IP: filepath.Join(dir, "socket"), Key: signingKey(rand.Text()), Scheme: "hmac-sha256"}
	for i, port := range []*int{&c.Shell, &c.IOPub, &c.Control, &c.Stdin, &c.Heartbeat} {
		if *port = i + 1; transport == "ipc" {
			continue
		}
		free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(kernelHost)})
		if err != nil {
			return c, err
		}
		defer func() { _ = free.Close() }()
		address, _ := free.Addr().(*net.TCPAddr)
		c.IP, *port = kernelHost, address.Port
	}
	return c, nil
}

// A jupyterLink speaks Jupyter's protocol over ZeroMQ.
type jupyterLink struct {
	kernel         *kernel
	key            signingKey
	shell, control *socket
	spec           kernelSpec
}

func startJupyter(k *kernel, cwd string, spec kernelSpec, transport string) (*jupyterLink, error) {
	connection, err := newConnectionFile(transport, k.dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(k.dir, "connection.json")
	data, err := json.Marshal(connection) //nolint:gosec // The key is for the kernel to read.
	if err = errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		return nil, err
	}
	argv, env := spec.command(path, k.claim)
	if err := k.spawn(cwd, argv, env, nil); err != nil {
		return nil, err
	}

	j := &jupyterLink{kernel: k, key: connection.Key, spec: spec}
	var shellErr, controlErr error
	j.shell, shellErr = connection.dial(k, connection.Shell, zmq4.Dealer)
	j.control, controlErr = connection.dial(k, connection.Control, zmq4.Dealer)
	iopub, err := connection.dial(k, connection.IOPub, zmq4.Sub)
	if err = errors.Join(err, shellErr, controlErr); err != nil {
		return nil, err
	}
	const subscribeToAll = "\x01"
	if err := iopub.send([]byte(subscribeToAll)); err != nil {
		return nil, err
	}
	// Replies say nothing that is not also published.
	go j.shell.receive(func([][]byte) {})
	go j.control.receive(func([][]byte) {})
	go iopub.receive(func(frames [][]byte) {
		if m, err := j.key.decode(frames); err == nil {
			k.receive(m)
		}
	})
	return j, j.greet()
}

// greet asks until it hears an answer, since what a kernel publishes before the
// subscription has reached it is lost.
func (j *jupyterLink) greet() error {
	answered := j.kernel.current.Load().ended
	for wait := 100 * time.Millisecond; ; wait *= 2 {
		// A failure means that the process is ending, and its status says why.
		_ = j.send(j.shell, greeting, "kernel_info_request", struct{}{}, struct{}{})
		select {
		case <-answered:
			return nil
		case <-j.kernel.life.Done():
			return context.Cause(j.kernel.life)
		case <-time.After(wait):
		}
	}
}

func (j *jupyterLink) send(to *socket, id, messageType string, metadata, content any) error {
	frames, err := j.key.encode(id, messageType, metadata, content)
	if err != nil {
		return err
	}
	return to.send(frames...)
}

// submit puts the cell's settings in the metadata, where Hutch's Python kernel
// looks for them.
func (j *jupyterLink) submit(job cell) error {
	code := job.Code
	job.Code = ""
	return j.send(j.shell, job.ID, "execute_request", map[string]cell{"hutch": job}, map[string]any{
		"code": code, "silent": job.Silent, "store_history": !job.Silent,
		"user_expressions": struct{}{}, "allow_stdin": false, "stop_on_error": false,
	})
}

func (j *jupyterLink) interrupt(id string) {
	if j.spec.InterruptMode == "message" {
		_ = j.send(j.control, id+"-interrupt", "interrupt_request", struct{}{}, struct{}{})
		return
	}
	_ = j.kernel.signal(syscall.SIGINT)
}

// A socket is one ZeroMQ connection. It is buffered both ways, because the
// library makes two system calls for each of a message's seven frames.
type socket struct {
	net.Conn
	buffers *bufio.ReadWriter
	zmq     *zmq4.Conn
	greeted bool
}

func (s *socket) Read(p []byte) (int, error) { return s.buffers.Read(p) }

func (s *socket) Write(p []byte) (int, error) {
	if !s.greeted {
		return s.Conn.Write(p)
	}
	return s.buffers.Write(p)
}

// dial waits for the kernel to listen, for as long as it lives.
func (c connectionFile) dial(k *kernel, port int, kind zmq4.SocketType) (*socket, error) {
	network, address := "tcp", net.JoinHostPort(c.IP, strconv.Itoa(port))
	if c.Transport == "ipc" {
		network, address = "unix", fmt.Sprintf("%s-%d", c.IP, port)
	}
	for k.life.Err() == nil {
		conn, err := new(net.Dialer).DialContext(k.life, network, address)
		if err != nil {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		k.closeAtEnd(conn)
		s := &socket{Conn: conn, buffers: bufio.NewReadWriter(bufio.NewReaderSize(conn, 64<<10), bufio.NewWriter(conn))}
		s.zmq, err = zmq4.Open(s, null.Security(), kind, zmq4.SocketIdentity(strings.ToLower(rand.Text())), false, nil)
		s.greeted = true
		return s, err
	}
	return nil, context.Cause(k.life)
}

func (s *socket) send(frames ...[]byte) error {
	if err := s.zmq.SendMsg(zmq4.NewMsgFrom(frames...)); err != nil {
		return err
	}
	return s.buffers.Flush()
}

func (s *socket) receive(handle func(frames [][]byte)) {
	for {
		m, err := s.zmq.RecvMsg()
		if err != nil {
			return
		}
		handle(m.Frames)
	}
}
