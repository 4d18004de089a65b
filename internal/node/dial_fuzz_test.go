package node

import (
	"bytes"
	"net"
	"testing"
)

// cannedAgent says what it was given, whatever it is asked.
type cannedAgent struct {
	net.Conn
	reply *bytes.Reader
}

func (c cannedAgent) Read(p []byte) (int, error) { return c.reply.Read(p) }
func (cannedAgent) Write(p []byte) (int, error)  { return len(p), nil }

// Only a short head is taken, and none of what the guest's server says after it.
func FuzzTunnelReply(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\n\r\nSSH-2.0\r\n\r\n"))
	f.Add([]byte("HTTP/1.1 502 Bad Gateway\r\n\r\n"))
	f.Add(bytes.Repeat([]byte("HTTP/1.1 200"), 200))
	f.Fuzz(func(t *testing.T, reply []byte) {
		agent := cannedAgent{reply: bytes.NewReader(reply)}
		err := requestTunnel(agent, 80)
		head, rest, whole := bytes.Cut(reply, []byte("\r\n\r\n"))
		if len(reply)-agent.reply.Len() > maxTunnelReply+1 ||
			err == nil && (!whole || !bytes.HasPrefix(head, []byte("HTTP/1.1 200")) || agent.reply.Len() != len(rest)) {
			t.Errorf("%q gave %v, with %d bytes left", reply, err, agent.reply.Len())
		}
	})
}
