package node

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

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

// inTurn refuses a call that a newer one has overtaken. Otherwise it runs do, unless
// that is nil, before any newer call gets past.
func (r *run) inTurn(call *nodev1.Run, do func() error) error {
	r.fence.Lock()
	defer r.fence.Unlock()
	if call.GetVersion() < r.version {
		return failure(connect.CodeAborted, "a later call for sandbox %s came first", r.id)
	}
	if r.version = call.GetVersion(); do == nil {
		return nil
	}
	return do()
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

// answerFirst lets a pause answer before its guest's exit takes the processor.
const answerFirst = 3 * time.Millisecond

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
		switch g := r.guest; {
		case n.volumes.Has(g.ID):
			n.discardClaimed(g)
			g.awaitLockRelease()
		case r.frozen.Load():
			g.disown()
			n.work.Go(func() {
				time.Sleep(answerFirst)
				n.discard(g)
			})
		default:
			n.discardClaimed(g)
		}
		n.mu.Lock()
		delete(n.runs, r.id)
		n.stopped[r.id] = max(n.stopped[r.id], r.number)
		n.mu.Unlock()
		n.journal.saveSamples(r.id)
	})
}

func (n *Node) discardClaimed(g *guest) {
	g.disown()
	n.discard(g)
}

func (g *guest) disown() {
	// If this fails, the next process reports a run that control no longer has.
	_ = os.Remove(g.file(claimFile))
	// Its last words must not bring back a log that has been forgotten.
	g.owner.Store(nil)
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
