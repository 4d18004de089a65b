package control_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch/internal/gen/nodev1"
)

const (
	guestMemory = 64 << 20
	image       = "image"
	ticketLife  = time.Minute
)

// world simulates nodes and what they share. It fails the test as soon as control
// breaks a rule that a real node would suffer from.
type world struct {
	t testing.TB

	mu     sync.Mutex
	nodes  map[string]*simNode
	states map[string]*simState
	// runs has the runs of each sandbox, on all nodes.
	runs map[string][]*simRun
}

// guest is what a sandbox holds: the numbers that were written to it.
type guest struct {
	files, memory []int
}

type simState struct {
	guest
	cpuLevel string
}

// simNode follows spec/node.proto. world.mu guards it.
type simNode struct {
	world *world
	id    string

	slots       int
	cpuLevels   []string
	cached      []string
	volumeStore string
	leaving     bool
	// failSave and failStart are the errors of all checkpoints and starts.
	failSave, failStart error
	// stalls makes a start wait until its run is stopped, as a stalled agent does.
	stalls bool

	// process counts its restarts, and booted is the time of the last.
	process int64
	booted  time.Time

	runs    map[string]*simRun
	stopped map[string]int64
	logs    map[string][]*nodev1.LogEntry
	version int64
	changed chan struct{}
}

type simRun struct {
	guest
	node            *simNode
	request         *nodev1.StartRequest
	policy          *nodev1.Policy
	version         int64
	frozen, pressed bool
	adopted         bool
}

func (w *world) addNode(id string) *simNode {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := &simNode{
		world: w, id: id, slots: 1000, cpuLevels: []string{"v3"}, booted: time.Now(), version: 1, changed: make(chan struct{}),
		runs: map[string]*simRun{}, stopped: map[string]int64{}, logs: map[string][]*nodev1.LogEntry{},
	}
	w.nodes[id] = n
	return n
}

// with changes or reads the world.
func (w *world) with(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func failure(code connect.Code, text string) error { return connect.NewError(code, errors.New(text)) }

func (n *simNode) announce() {
	n.version++
	close(n.changed)
	n.changed = make(chan struct{})
}

// restart forgets what only the process knew.
func (n *simNode) restart() {
	n.process, n.booted = n.process+1, time.Now()
	clear(n.stopped)
}

func (n *simNode) end(id string) {
	if r := n.runs[id]; r != nil {
		n.stopped[id] = max(n.stopped[id], r.request.Run.Number)
		delete(n.runs, id)
		if n.world.runs[id] = slices.DeleteFunc(n.world.runs[id], func(other *simRun) bool { return other == r }); len(n.world.runs[id]) == 0 {
			delete(n.world.runs, id)
		}
	}
}

func (n *simNode) find(which *nodev1.Run) (*simRun, error) {
	r := n.runs[which.SandboxId]
	if r == nil || r.request.Run.Number != which.Number {
		return nil, failure(connect.CodeNotFound, "the run is not here")
	}
	return r, nil
}

func (n *simNode) findInTurn(which *nodev1.Run) (*simRun, error) {
	r, err := n.find(which)
	if err != nil {
		return nil, err
	}
	if which.Version < r.version {
		return nil, failure(connect.CodeAborted, "a later call came first")
	}
	r.version = which.Version
	return r, nil
}

// wantAlone checks a run that is about to execute.
func (w *world) wantAlone(r *simRun) {
	id := r.request.Run.SandboxId
	for _, other := range w.runs[id] {
		if other != r && !other.frozen {
			w.t.Errorf("sandbox %s runs twice: on %s and on %s", id, other.node.id, r.node.id)
		}
	}
}

func (n *simNode) status(*nodev1.StatusRequest) (*nodev1.StatusResponse, error) {
	return &nodev1.StatusResponse{
		MemoryFree: int64(n.slots-len(n.runs)) * guestMemory, MemoryTotal: int64(n.slots) * guestMemory, DiskFree: 1 << 40,
		Cached: n.cached, CpuLevels: n.cpuLevels, VolumeStore: n.volumeStore, Leaving: n.leaving,
		Ticket: &nodev1.Ticket{Process: n.process, UptimeMs: time.Since(n.booted).Milliseconds()},
	}, nil
}

func (n *simNode) start(req *nodev1.StartRequest) (*nodev1.StartResponse, error) {
	id, state := req.Run.SandboxId, n.world.states[req.Source.State]
	if _, err := n.find(req.Run); err == nil {
		return nil, nil
	}
	switch {
	case n.runs[id] != nil || req.Run.Number <= n.stopped[id]:
		return nil, failure(connect.CodeFailedPrecondition, "another run is here, or this one was stopped")
	case req.Ticket != nil && (req.Ticket.Process != n.process || time.Since(n.booted).Milliseconds()-req.Ticket.UptimeMs > ticketLife.Milliseconds()):
		return nil, failure(connect.CodeAborted, "the ticket has run out")
	case n.failStart != nil:
		return nil, n.failStart
	case len(n.runs) >= n.slots || n.leaving:
		n.stopped[id] = req.Run.Number
		return nil, failure(connect.CodeResourceExhausted, "the host has too little memory")
	case req.Source.State != "" && state == nil:
		return nil, failure(connect.CodeNotFound, "no such state")
	}
	r := &simRun{node: n, request: req, policy: req.Policy}
	if state != nil {
		r.files = slices.Clone(state.files)
	}
	if state != nil && !req.Source.Reboot {
		if r.memory = slices.Clone(state.memory); state.cpuLevel != "" && !slices.Contains(n.cpuLevels, state.cpuLevel) {
			n.world.t.Errorf("node %s was given a state for the CPU level %s", n.id, state.cpuLevel)
		}
	}
	n.world.wantAlone(r)
	n.world.wantVolumesFree(r)
	n.runs[id], n.world.runs[id] = r, append(n.world.runs[id], r)
	return nil, nil
}

func (w *world) wantVolumesFree(r *simRun) {
	for _, m := range r.request.Volumes {
		for _, other := range slices.Concat(slices.Collect(maps.Values(w.runs))...) {
			if other.node != r.node && slices.ContainsFunc(other.request.Volumes, func(o *nodev1.VolumeMount) bool { return o.VolumeId == m.VolumeId }) {
				w.t.Errorf("a volume is mounted on both %s and %s", r.node.id, other.node.id)
			}
		}
	}
}

func (n *simNode) checkpoint(req *nodev1.CheckpointRequest) (*nodev1.CheckpointResponse, error) {
	r, err := n.findInTurn(req.Run)
	if state := n.world.states[req.State]; state != nil && connect.CodeOf(err) != connect.CodeAborted {
		return &nodev1.CheckpointResponse{CpuLevel: state.cpuLevel}, nil
	}
	if err != nil || n.failSave != nil {
		return nil, errors.Join(err, n.failSave)
	}
	state := &simState{files: slices.Clone(r.files)}
	if req.Memory {
		state.memory, state.cpuLevel = slices.Clone(r.memory), n.cpuLevels[0]
	}
	n.world.states[req.State], r.frozen = state, r.frozen || req.Freeze
	return &nodev1.CheckpointResponse{CpuLevel: state.cpuLevel}, nil
}

func (n *simNode) thaw(req *nodev1.ThawRequest) (*nodev1.ThawResponse, error) {
	r, err := n.findInTurn(req.Run)
	if err == nil {
		r.frozen = false
		n.world.wantAlone(r)
	}
	return nil, err
}

func (n *simNode) stop(req *nodev1.StopRequest) (*nodev1.StopResponse, error) {
	id := req.Run.SandboxId
	if r := n.runs[id]; r != nil && r.request.Run.Number == req.Run.Number {
		n.end(id)
	}
	n.stopped[id] = max(n.stopped[id], req.Run.Number)
	return nil, nil
}

func (r *simRun) status() *nodev1.RunStatus {
	return &nodev1.RunStatus{
		Run:    &nodev1.Run{SandboxId: r.request.Run.SandboxId, Number: r.request.Run.Number},
		Frozen: r.frozen, WantsPause: r.pressed, NeedsPolicy: r.adopted,
	}
}

func (n *simNode) list(*nodev1.ListRequest) (*nodev1.ListResponse, error) {
	list := &nodev1.ListResponse{Version: n.version}
	for _, r := range n.runs {
		list.Runs = append(list.Runs, r.status())
	}
	return list, nil
}

// A wire joins one instance to one node.
type wire struct {
	// NodeServiceClient stands for the calls that control itself never makes.
	nodev1.NodeServiceClient
	node *simNode
	// cross runs on the way there and on the way back. An error loses the call or its answer.
	cross func(call string, back bool) error
}

// over makes a call over a wire.
func over[Req, Res any](ctx context.Context, w wire, call string, req Req, serve func(Req) (Res, error)) (res Res, err error) {
	if err := errors.Join(w.cross(call, false), ctx.Err()); err != nil {
		return res, connect.NewError(connect.CodeUnavailable, err)
	}
	var answer Res
	w.node.world.with(func() { answer, err = serve(req) })
	if err := w.cross(call, true); err != nil {
		return res, connect.NewError(connect.CodeUnavailable, err)
	}
	return answer, err
}

func (w wire) Status(ctx context.Context, req *nodev1.StatusRequest) (*nodev1.StatusResponse, error) {
	return over(ctx, w, "Status", req, w.node.status)
}

func (w wire) Start(ctx context.Context, req *nodev1.StartRequest) (*nodev1.StartResponse, error) {
	return over(ctx, w, "Start", req, func(req *nodev1.StartRequest) (*nodev1.StartResponse, error) {
		for w.node.stalls && req.Run.Number > w.node.stopped[req.Run.SandboxId] {
			w.node.world.mu.Unlock()
			time.Sleep(time.Millisecond)
			w.node.world.mu.Lock()
		}
		return w.node.start(req)
	})
}

func (w wire) Checkpoint(ctx context.Context, req *nodev1.CheckpointRequest) (*nodev1.CheckpointResponse, error) {
	return over(ctx, w, "Checkpoint", req, w.node.checkpoint)
}

func (w wire) Thaw(ctx context.Context, req *nodev1.ThawRequest) (*nodev1.ThawResponse, error) {
	return over(ctx, w, "Thaw", req, w.node.thaw)
}

func (w wire) Stop(ctx context.Context, req *nodev1.StopRequest) (*nodev1.StopResponse, error) {
	return over(ctx, w, "Stop", req, w.node.stop)
}

func (w wire) List(ctx context.Context, req *nodev1.ListRequest) (*nodev1.ListResponse, error) {
	var changed chan struct{}
	w.node.world.with(func() {
		if req.AfterVersion == w.node.version {
			changed = w.node.changed
		}
	})
	if changed != nil {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return over(ctx, w, "List", req, w.node.list)
}

func (w wire) Find(ctx context.Context, req *nodev1.FindRequest) (*nodev1.FindResponse, error) {
	return over(ctx, w, "Find", req.Run, func(which *nodev1.Run) (*nodev1.FindResponse, error) {
		r, err := w.node.find(which)
		if err != nil {
			return nil, err
		}
		return &nodev1.FindResponse{Status: r.status()}, nil
	})
}

func (w wire) SetPolicy(ctx context.Context, req *nodev1.SetPolicyRequest) (*nodev1.SetPolicyResponse, error) {
	return over(ctx, w, "SetPolicy", req.Run, func(which *nodev1.Run) (*nodev1.SetPolicyResponse, error) {
		r, err := w.node.findInTurn(which)
		if err == nil {
			r.policy, r.adopted = req.Policy, false
		}
		return nil, err
	})
}

// plainly makes a call that cannot fail on the node.
func plainly[Res any](ctx context.Context, w wire, call string, serve func() *Res) (*Res, error) {
	return over(ctx, w, call, 0, func(int) (*Res, error) { return serve(), nil })
}

func (w wire) Usage(ctx context.Context, _ *nodev1.UsageRequest) (*nodev1.UsageResponse, error) {
	return plainly(ctx, w, "Usage", func() *nodev1.UsageResponse { return nil })
}

func (w wire) Logs(ctx context.Context, req *nodev1.LogsRequest) (*nodev1.LogsResponse, error) {
	return plainly(ctx, w, "Logs", func() *nodev1.LogsResponse {
		return &nodev1.LogsResponse{Entries: slices.Clone(w.node.logs[req.SandboxId])}
	})
}

func (w wire) AppendLog(ctx context.Context, req *nodev1.AppendLogRequest) (*nodev1.AppendLogResponse, error) {
	return plainly(ctx, w, "AppendLog", func() *nodev1.AppendLogResponse {
		w.node.logs[req.SandboxId] = append(w.node.logs[req.SandboxId], &nodev1.LogEntry{Time: timestamppb.Now(), Message: req.Message})
		return nil
	})
}

func (w wire) Forget(ctx context.Context, req *nodev1.ForgetRequest) (*nodev1.ForgetResponse, error) {
	return plainly(ctx, w, "Forget", func() *nodev1.ForgetResponse {
		delete(w.node.logs, req.SandboxId)
		time.AfterFunc(ticketLife, func() { w.node.world.with(func() { delete(w.node.stopped, req.SandboxId) }) })
		return nil
	})
}

func (w wire) Fetch(ctx context.Context, _ *nodev1.FetchRequest) (*nodev1.FetchResponse, error) {
	return plainly(ctx, w, "Fetch", func() *nodev1.FetchResponse { return nil })
}

func (w wire) Warm(ctx context.Context, _ *nodev1.WarmRequest) (*nodev1.WarmResponse, error) {
	return plainly(ctx, w, "Warm", func() *nodev1.WarmResponse { return nil })
}

func (w wire) ListStates(ctx context.Context, _ *nodev1.ListStatesRequest) (*nodev1.ListStatesResponse, error) {
	return plainly(ctx, w, "ListStates", func() *nodev1.ListStatesResponse {
		return &nodev1.ListStatesResponse{States: slices.Collect(maps.Keys(w.node.world.states))}
	})
}

func (w wire) DeleteState(ctx context.Context, req *nodev1.DeleteStateRequest) (*nodev1.DeleteStateResponse, error) {
	return plainly(ctx, w, "DeleteState", func() *nodev1.DeleteStateResponse {
		delete(w.node.world.states, req.State)
		return nil
	})
}

func (w wire) Collect(ctx context.Context, req *nodev1.CollectRequest) (*nodev1.CollectResponse, error) {
	if !slices.Contains(req.KeepImages, image) {
		w.node.world.t.Errorf("the template's image is not among those to keep, %q", req.KeepImages)
	}
	return plainly(ctx, w, "Collect", func() *nodev1.CollectResponse { return nil })
}

// simConn leads to a run. The tests use no more of net.Conn than its type.
type simConn struct {
	net.Conn
	run *simRun
}

func (w wire) Dial(ctx context.Context, which *nodev1.Run, _ int) (net.Conn, error) {
	return over(ctx, w, "Dial", which, func(which *nodev1.Run) (net.Conn, error) {
		r, err := w.node.find(which)
		if err == nil && r.frozen {
			err = failure(connect.CodeUnavailable, "frozen")
		}
		if err != nil {
			return nil, err
		}
		return simConn{run: r}, nil
	})
}

// visit fails unless the run is executing.
func (c simConn) visit(do func(*guest)) (err error) {
	c.run.node.world.with(func() {
		if r, _ := c.run.node.find(c.run.request.Run); r != c.run || r.frozen {
			err = fmt.Errorf("the connection to %s was reset", c.run.node.id)
		} else {
			do(&r.guest)
		}
	})
	return err
}

// simVolumes tells which node it is.
type simVolumes struct {
	nodev1.VolumeServiceClient
	node string
}

func (w wire) Volumes() nodev1.VolumeServiceClient { return simVolumes{node: w.node.id} }

func (simVolumes) CreateVolume(context.Context, *nodev1.CreateVolumeRequest) (*nodev1.CreateVolumeResponse, error) {
	return nil, nil
}
