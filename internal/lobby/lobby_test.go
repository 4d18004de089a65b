package lobby

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"testing"
	"time"
)

const patience = 30 * time.Second

// A site takes the header Team for a credential.
type site struct {
	*httptest.Server
	t     *testing.T
	lobby *Lobby
	// asked gets each request for /wait or /echo, and flooded the end of each for /flood.
	asked   chan struct{}
	flooded chan error
}

func newSite(t *testing.T, limits Limits) *site {
	s := &site{t: t, lobby: New(limits), asked: make(chan struct{}, 1), flooded: make(chan error, 2)}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if team := r.Header.Get("Team"); team != "" {
			Admit(r.Context(), team)
		}
		switch r.URL.Path {
		case "/wait":
			s.asked <- struct{}{}
			<-r.Context().Done()
		case "/echo":
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			s.asked <- struct{}{}
			_, _ = io.CopyN(conn, conn, 1)
		case "/flood":
			_, err := w.Write(make([]byte, 32<<20))
			s.flooded <- err
		}
	}))
	s.Listener = s.lobby.Listener(s.Listener.(*net.TCPListener))
	Install(s.Config)
	t.Cleanup(func() {
		s.Close()
		s.awaitPlaces(0)
		if seats := s.lobby.seats.Used(); seats != 0 {
			t.Errorf("%d seats are still taken", seats)
		}
	})
	return s
}

func (s *site) awaitPlaces(want int) {
	s.t.Helper()
	s.await(func() bool { return s.lobby.taken == want })
}

// await calls holds with the lobby locked.
func (s *site) await(holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		s.lobby.mu.Lock()
		taken, held := s.lobby.taken, holds()
		s.lobby.mu.Unlock()
		if held {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("the wait ended with %d places taken", taken)
		}
	}
}

func (s *site) dial(from string) net.Conn {
	s.t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", s.Listener.Addr().String())
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn
}

func send(conn net.Conn, path, team string) {
	_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: a\r\nTeam: %s\r\n\r\n", path, team)
}

func answers(conn net.Conn, team string) bool {
	send(conn, "/", team)
	_, err := http.ReadResponse(bufio.NewReader(conn), nil)
	return err == nil
}

func (s *site) connect(from, team string) net.Conn {
	s.t.Helper()
	conn := s.dial(from)
	if !answers(conn, team) {
		s.t.Fatalf("a new caller of team %q got no answer", team)
	}
	return conn
}

func countOpen(conns []net.Conn) (open int) {
	for _, conn := range conns {
		if answers(conn, "") {
			open++
		}
	}
	return open
}

func TestStrangersCrowdOutOnlyEachOther(t *testing.T) {
	s := newSite(t, Limits{Places: 8, Seats: 8})
	s.Start()
	const crowded = "127.0.0.1"
	elsewhere := netip.MustParseAddr("127.0.0.2")
	for s.lobby.groupOf(elsewhere) == s.lobby.groupOf(netip.MustParseAddr(crowded)) {
		elsewhere = elsewhere.Next()
	}
	member, visitor := s.connect(crowded, "a"), s.connect(elsewhere.String(), "")
	var crowd []net.Conn
	for range 100 {
		crowd = append(crowd, s.dial(crowded))
	}
	newcomer := s.connect(crowded, "b")
	if open := countOpen([]net.Conn{member, visitor, newcomer}); open != 3 {
		t.Errorf("%d are left of two callers with a credential and one from another address", open)
	}
	if open := countOpen(crowd); open != 6 {
		t.Errorf("%d of the crowd are left, want what fits beside the visitor and the newcomer", open)
	}
}

func TestIdleConnectionsGoBeforeAnOldStream(t *testing.T) {
	for idle, wantKept := range map[time.Duration]bool{0: true, time.Hour: false} {
		s := newSite(t, Limits{Places: 4, Seats: 4, Idle: idle})
		s.Start()
		stream := s.connect("127.0.0.1", "")
		send(stream, "/echo", "")
		<-s.asked
		for range 20 {
			// The server takes a connection for idle only after it has answered.
			s.connect("127.0.0.1", "")
			s.await(func() bool { return s.lobby.largestGroup().idle.Len() >= s.lobby.taken-1 })
		}
		_, _ = stream.Write([]byte{1})
		if _, err := stream.Read([]byte{0}); (err == nil) != wantKept {
			t.Errorf("with connections idle after %v, the stream gave %v", idle, err)
		}
	}
}

func TestOneTeamCannotTakeEverySeat(t *testing.T) {
	s := newSite(t, Limits{Places: 4, Seats: 8})
	s.Start()
	var greedy []net.Conn
	for range 50 {
		greedy = append(greedy, s.connect("127.0.0.1", "greedy"))
	}
	modest := s.connect("127.0.0.1", "modest")
	for range 50 {
		s.connect("127.0.0.1", "")
	}
	if open := countOpen(greedy); open != 6 || !answers(modest, "") {
		t.Errorf("the greedy team kept %d connections, want 6, and the other must keep its one", open)
	}
}

func TestRequestsOnOneConnectionCountUntilItIsAdmitted(t *testing.T) {
	for team, wantCut := range map[string]bool{"": true, "a": false} {
		s := newSite(t, Limits{Places: 8, Seats: 8})
		s.EnableHTTP2 = true
		s.StartTLS()
		ended := make(chan error, 16)
		get := func(path string) {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+path, nil)
			request.Header.Set("Team", team)
			reply, err := s.Client().Do(request)
			if err == nil {
				err = reply.Body.Close()
			}
			ended <- err
		}
		for range 20 {
			if get("/"); <-ended != nil {
				t.Fatal("requests that are over still count")
			}
		}
		if wantCut {
			s.awaitPlaces(1)
		}
		for range 8 {
			go get("/wait")
			<-s.asked
		}
		if wantCut {
			if err := <-ended; err == nil {
				t.Error("a stranger's request past the limit was answered")
			}
		} else if get("/"); <-ended != nil {
			t.Error("an admitted connection was cut")
		}
	}
}

func TestOnlyAnAdmittedCallerMayTakeNothing(t *testing.T) {
	s := newSite(t, Limits{Places: 8, Seats: 8, Stall: 500 * time.Millisecond})
	s.Start()
	member := s.connect("127.0.0.1", "a")
	send(member, "/flood", "a")
	for range 2 {
		send(s.dial("127.0.0.1"), "/flood", "")
		select {
		case err := <-s.flooded:
			if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("the reply to a stranger that reads nothing ended with %v", err)
			}
		case <-time.After(patience):
			t.Fatal("a stranger that reads nothing is kept")
		}
	}
	reply, err := http.ReadResponse(bufio.NewReader(member), nil)
	if err == nil {
		_, err = io.Copy(io.Discard, reply.Body)
	}
	if err != nil {
		t.Errorf("a caller with a credential that read late got %v", err)
	}
}
