package gateway

import (
	"context"
	"errors"
	"net/http"
	"time"

	"hutch/internal/auth"
	"hutch/internal/lobby"
	"hutch/internal/sandbox"
)

// partingTime is how long a caller has to take the news that its sandbox is gone.
const partingTime = 5 * time.Second

// A call is what the handlers on agentPort know of their request.
type call struct {
	link   *link
	header http.Header
	memory *account
	reply  *runWriter
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// linkOf gives the run that a request is for.
func linkOf(ctx context.Context) *link { return callOf(ctx).link }

// userOf gives the account that a request names by basic auth, if it does.
func userOf(ctx context.Context) string {
	name, _, _ := (&http.Request{Header: callOf(ctx).header}).BasicAuth()
	return name
}

// serveAgent serves a request for agentPort. The port itself is never proxied.
func (g *Gateway) serveAgent(w http.ResponseWriter, r *http.Request, id string) {
	allowOrigin(w, r)
	token := r.Header.Get(accessHeader)
	hasToken := g.master.Check(auth.SandboxAccess, id, token)
	onlyLooking := r.Header.Get("Hutch-Wake") == "no"
	l, err := g.reach(r.Context(), id, func(*sandbox.Sandbox) bool { return hasToken && !onlyLooking })
	if onlyLooking && errors.Is(err, errMayNotWake) {
		err = sandbox.ErrNotFound
	}
	if err != nil {
		refuse(w, r, id, err)
		return
	}
	switch {
	case hasToken:
	case r.URL.Path == "/health":
		// It needs no token, so it takes nothing of the owner's share.
		g.mux.ServeHTTP(w, r)
		return
	case token == "" && isSigned(r):
		err = g.checkSignature(r, id)
	default:
		err = failure(http.StatusUnauthorized, "the sandbox's access token is missing or wrong: set X-Access-Token")
	}
	if err != nil {
		refuseCall(w, r, err)
		return
	}
	lobby.Admit(r.Context(), l.route.Sandbox().TeamID)
	g.serveRun(w, r, l)
}

// serveRun serves an authenticated request for as long as the run lasts.
//
// The SDKs blame the sandbox only for a stream that breaks with no closing frame,
// so a reply that has begun is cut, and nothing of a dying process gets out.
func (g *Gateway) serveRun(w http.ResponseWriter, r *http.Request, l *link) {
	weight := int64(callWeight)
	if isTransfer(r) {
		weight = transferWeight
	}
	memory, refusal := g.admit(r.Context(), l, &l.requests, g.owners, weight)
	if refusal != nil {
		refuseCall(w, r, refusal)
		return
	}
	defer memory.close()
	reply := &runWriter{ResponseWriter: w, run: l.ctx}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), callKey{}, &call{link: l, header: r.Header, memory: memory, reply: reply}))
	defer cancel()
	request := r.WithContext(ctx)
	if !isTransfer(r) {
		meterRequest(request, g.limits.MessageBytes)
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(l.ctx, func() {
		defer close(interrupted)
		cancel()
		// The handler may be waiting for the caller, not for the agent.
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now())
		_ = control.SetWriteDeadline(time.Now().Add(partingTime))
	})
	func() {
		// Deferred because a handler may abort, and w must not be touched after that.
		defer func() {
			if !stop() {
				<-interrupted
			}
		}()
		g.mux.ServeHTTP(reply, request)
	}()
	switch {
	case l.ctx.Err() == nil:
	case reply.begun:
		panic(http.ErrAbortHandler)
	default:
		clear(w.Header())
		w.Header().Set("Connection", "close")
		refuse(w, r, l.route.Sandbox().ID, sandbox.ErrNotFound)
	}
}

var errRunEnded = errors.New("the sandbox is no longer running")

// runWriter drops whatever is written after the run has ended.
type runWriter struct {
	http.ResponseWriter
	run   context.Context
	begun bool
	// gathering puts off flushes.
	gathering bool
}

func (w *runWriter) open() bool {
	if w.run.Err() != nil {
		return false
	}
	w.begun = true
	return true
}

func (w *runWriter) WriteHeader(status int) {
	if w.open() {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *runWriter) Write(p []byte) (int, error) {
	if !w.open() {
		return 0, errRunEnded
	}
	return w.ResponseWriter.Write(p)
}

func (w *runWriter) Flush() {
	if !w.gathering && w.open() {
		_ = http.NewResponseController(w.ResponseWriter).Flush()
	}
}

// inOneFlush sends many messages of a stream together. Connect flushes after each.
func (w *runWriter) inOneFlush(send func() error) error {
	w.gathering = true
	err := send()
	w.gathering = false
	w.Flush()
	return err
}

func (w *runWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
