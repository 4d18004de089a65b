package node

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect"

	"hutch/internal/gen/guestv1"
	"hutch/internal/gen/nodev1"
)

// run is one start of a sandbox.
type run struct {
	id     string
	number int64

	// started is closed when the start is over, and then guest or err is set.
	started chan struct{}
	guest   *guest
	err     error
	// ended is cancelled when the run is stopped or lost.
	ended  context.Context
	cancel context.CancelFunc
	ending sync.Once

	// transition is held to checkpoint and to thaw.
	transition  sync.Mutex
	frozen      atomic.Bool
	wantsPause  atomic.Bool
	needsPolicy atomic.Bool
	// fence is held to check and raise version, and to change the policy.
	fence   sync.Mutex
	version int64
	// abortSave, under fence, ends the upload of the checkpoint under way, if any.
	abortSave context.CancelCauseFunc
	// failedSave, under transition, is the last state whose upload failed, and why.
	failedSave struct {
		state string
		err   error
	}
	// trustsRules is set once the guest is known to trust its policy's authority.
	trustsRules atomic.Bool
	// lastSample and sampled belong to sampleUsage.
	sampled    bool
	lastSample reading
	// passedOver belongs to relievePressure.
	passedOver bool

	connections connections
}

func newRun(id string, number int64) *run {
	r := &run{id: id, number: number, started: make(chan struct{})}
	r.ended, r.cancel = context.WithCancel(context.Background())
	return r
}

// up reports whether the run has started well.
func (r *run) up() bool {
	select {
	case <-r.started:
		return r.err == nil
	default:
		return false
	}
}

// Start implements nodev1.NodeServiceClient.
func (n *Node) Start(ctx context.Context, req *nodev1.StartRequest) (*nodev1.StartResponse, error) {
	r, err := n.beginRun(req)
	if err != nil {
		return nil, err
	}
	select {
	case <-r.started:
		return &nodev1.StartResponse{}, coded(r.err)
	case <-ctx.Done():
		return nil, coded(ctx.Err())
	}
}

// beginRun finds the run, or begins its start. The start goes on if the caller
// leaves, since a repeated call may be waiting for it.
func (n *Node) beginRun(req *nodev1.StartRequest) (*run, error) {
	id, number := req.GetRun().GetSandboxId(), req.GetRun().GetNumber()
	if err := checkID(id); err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch r := n.runs[id]; {
	case n.alive.Err() != nil:
		return nil, failure(connect.CodeUnavailable, "the node is shutting down")
	case r != nil && r.number == number:
		return r, nil
	case r != nil:
		return nil, failure(connect.CodeFailedPrecondition, "run %d of sandbox %s is still here", r.number, id)
	case number <= n.stopped[id]:
		return nil, errStopped
	case n.leaving.Load():
		return nil, errLeaving
	}
	r := newRun(id, number)
	n.runs[id] = r
	n.work.Go(func() {
		r.guest, r.err = n.startGuest(r, req)
		n.settleStart(r)
	})
	return r, nil
}

var errStopped = failure(connect.CodeFailedPrecondition, "the run was stopped")

func (n *Node) startGuest(r *run, req *nodev1.StartRequest) (g *guest, err error) {
	if req.GetShared() {
		g, err = n.takeShared(r.ended, req.GetSource())
		if err == nil {
			if err = n.attachVolumes(g, req.GetVolumes()); err != nil {
				n.discard(g)
			}
		}
	} else {
		var from origin
		if from, err = n.originOf(r.ended, req.GetSource()); err == nil {
			g, err = n.launch(r.ended, from, req.GetVolumes())
		}
	}
	if err != nil {
		return nil, err
	}
	if err := n.claim(r, g, req); err != nil {
		n.discard(g)
		return nil, err
	}
	return g, nil
}

// claim makes a guest the sandbox. Every create, resume and fork ends here.
func (n *Node) claim(r *run, g *guest, req *nodev1.StartRequest) error {
	g.owner.Store(&r.id)
	if err := n.applyPolicy(r, g, req.GetPolicy()); err != nil {
		return err
	}
	defer g.agent.disconnect()
	claimed, err := g.agent.Claim(r.ended, &guestv1.ClaimRequest{
		SandboxId:           r.id,
		TemplateId:          req.GetTemplateId(),
		DefaultUser:         req.GetDefaultUser(),
		Workdir:             req.GetWorkdir(),
		Env:                 req.GetEnv(),
		Mounts:              guestMounts(req.GetVolumes()),
		TrustedCertificates: n.network.TrustedCertificates(req.GetPolicy()),
	})
	if err != nil {
		return failure(connect.CodeInternal, "the guest's agent refused its claim: %s", err.Error())
	}
	r.trustsRules.Store(req.GetPolicy().GetAuthority() != nil)
	if err := n.checkMounted(r, claimed); err != nil {
		return err
	}
	return g.writeClaim(r)
}

// settleStart publishes the outcome of a start, unless a Stop came first.
func (n *Node) settleStart(r *run) {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer close(r.started)
	if r.ended.Err() != nil {
		if r.err == nil {
			n.discardClaimed(r.guest)
		}
		r.err = errStopped
	}
	if r.err == nil {
		n.watch(r)
	} else if n.runs[r.id] == r {
		delete(n.runs, r.id)
	}
}

// watch reports the run as lost if its guest ends by itself.
func (n *Node) watch(r *run) {
	n.work.Go(func() {
		select {
		case <-r.guest.Done():
		case <-r.ended.Done():
		case <-n.alive.Done():
		}
		if r.ended.Err() != nil || n.alive.Err() != nil {
			return
		}
		n.reportLoss(r.id, r.guest.Cause())
		n.end(r)
		n.announce()
	})
}

func (n *Node) reportLoss(id, cause string) {
	slog.Warn("a sandbox was lost", "sandbox", id, "cause", cause)
	n.journal.add(id, "error", "The sandbox was lost: "+cause)
}

// Stop implements nodev1.NodeServiceClient.
func (n *Node) Stop(_ context.Context, req *nodev1.StopRequest) (*nodev1.StopResponse, error) {
	id, number := req.GetRun().GetSandboxId(), req.GetRun().GetNumber()
	n.mu.Lock()
	n.stopped[id] = max(n.stopped[id], number)
	r := n.runs[id]
	n.mu.Unlock()
	if r != nil && r.number == number {
		n.end(r)
	}
	return &nodev1.StopResponse{}, nil
}

// end kills a run. Its connections are cut first, so that no caller hears of
// the guest's processes dying.
func (n *Node) end(r *run) {
	n.mu.Lock()
	r.cancel()
	n.mu.Unlock()
	<-r.started
	if r.err != nil {
		return
	}
	r.ending.Do(func() {
		r.connections.closeAll()
		mayHoldLocks := n.volumes.Has(r.guest.ID)
		n.discardClaimed(r.guest)
		if mayHoldLocks {
			r.guest.awaitLockRelease()
		}
		n.mu.Lock()
		delete(n.runs, r.id)
		n.stopped[r.id] = max(n.stopped[r.id], r.number)
		n.mu.Unlock()
		n.journal.saveSamples(r.id)
	})
}

func (n *Node) discardClaimed(g *guest) {
	// If this fails, the next process reports a run that control no longer has.
	_ = os.Remove(g.file(claimFile))
	// Its last words must not bring back a log that has been forgotten.
	g.owner.Store(nil)
	n.discard(g)
}

// find gives a run that is up.
func (n *Node) find(which *nodev1.Run) (*run, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := n.runs[which.GetSandboxId()]
	if r == nil || r.number != which.GetNumber() || !r.up() || r.ended.Err() != nil {
		return nil, errGone(which)
	}
	return r, nil
}

func errGone(which *nodev1.Run) error {
	return failure(connect.CodeNotFound, "run %d of sandbox %s is not here", which.GetNumber(), which.GetSandboxId())
}

func (n *Node) allRuns() []*run {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.runs))
}

// announce wakes the callers of List.
func (n *Node) announce() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.version++
	close(n.changed)
	n.changed = make(chan struct{})
}

// List implements nodev1.NodeServiceClient. It includes runs that are still starting.
func (n *Node) List(ctx context.Context, req *nodev1.ListRequest) (*nodev1.ListResponse, error) {
	n.mu.Lock()
	current, changed := n.version == req.GetAfterVersion(), n.changed
	n.mu.Unlock()
	if current {
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, coded(ctx.Err())
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	list := &nodev1.ListResponse{Version: n.version}
	for _, r := range n.runs {
		list.Runs = append(list.Runs, r.status())
	}
	return list, nil
}
