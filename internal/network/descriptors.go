package network

import (
	"errors"
	"net"
	"sync"
)

// flowDescriptors is two sockets, and two pipes to splice through.
const flowDescriptors = 6

var errNoShare = errors.New("the sandbox's team has reached its share of the host's connections")

// borrow counts descriptors against the share of the guest's team. Guests that have
// no policy yet count as one team.
func (l *Link) borrow(count int64) (giveBack func(), err error) {
	var team string
	if p := l.policy.Load(); p != nil {
		team = p.spec.GetTeam()
	}
	if !l.network.descriptors.Take(count, team) {
		return nil, errNoShare
	}
	return sync.OnceFunc(func() { l.network.descriptors.Give(count, team) }), nil
}

// dialCounted is for the connections that a flow makes beyond its own.
func (l *Link) dialCounted(dial func() (net.Conn, error)) (net.Conn, error) {
	giveBack, err := l.borrow(1)
	if err != nil {
		return nil, err
	}
	conn, err := dial()
	if err != nil {
		giveBack()
		return nil, err
	}
	return countedConn{conn, giveBack}, nil
}

type countedConn struct {
	net.Conn
	giveBack func()
}

func (c countedConn) Close() error {
	defer c.giveBack()
	return c.Conn.Close()
}
