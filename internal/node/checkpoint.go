package node

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"connectrpc.com/connect"

	"hutch/internal/blob"
	"hutch/internal/engine/order"
	"hutch/internal/gen/nodev1"
)

// Checkpoint implements nodev1.NodeServiceClient. It runs to its end even if
// the caller leaves, because a guest cannot be saved halfway.
func (n *Node) Checkpoint(_ context.Context, req *nodev1.CheckpointRequest) (*nodev1.CheckpointResponse, error) {
	if err := checkID(req.GetState()); err != nil {
		return nil, err
	}
	r, missing := n.find(req.GetRun())
	if missing == nil {
		r.transition.Lock()
		defer r.transition.Unlock()
		if err := r.inTurn(req.GetRun(), nil); err != nil {
			return nil, err
		}
	}
	state, err := n.blobs.State(blob.States, req.GetState())
	if errors.Is(err, fs.ErrNotExist) {
		if missing != nil {
			return nil, missing
		}
		if state, err = n.checkpoint(r, req); err != nil {
			return nil, r.explainFailedSave(req.GetRun(), err)
		}
	}
	if err != nil {
		return nil, coded(err)
	}
	saved := &nodev1.CheckpointResponse{SizeBytes: state.Size()}
	if state.Memory {
		saved.CpuLevel = state.CPULevel
	}
	return saved, nil
}

func (n *Node) checkpoint(r *run, req *nodev1.CheckpointRequest) (*blob.State, error) {
	// Part of that upload may yet reach the bucket, and the guest has run on since.
	if r.failedSave.state == req.GetState() {
		return nil, r.failedSave.err
	}
	ctx, abort := context.WithCancelCause(r.ended)
	defer abort(nil)
	defer context.AfterFunc(n.alive, func() { abort(nil) })()
	if err := r.inTurn(req.GetRun(), func() error { r.abortSave = abort; return nil }); err != nil {
		return nil, err
	}
	if req.GetFreeze() {
		if err := os.WriteFile(r.guest.file(frozenFile), nil, 0o600); err != nil {
			return nil, err
		}
		r.frozen.Store(true)
	}
	if req.GetGently() {
		r.connections.awaitQuiet(ctx)
	}
	state, err := n.save(ctx, r.guest, blob.States, req.GetState(), order.Order{Memory: req.GetMemory(), Rebootable: true, Freeze: req.GetFreeze()})
	if err == nil {
		return state, nil
	}
	if n.config.Bucket != nil {
		r.failedSave.state, r.failedSave.err = req.GetState(), err
	}
	if r.ended.Err() != nil || r.guest.exited() {
		return nil, err
	}
	return nil, errors.Join(err, r.thaw())
}

// explainFailedSave gives not_found only if the run is gone. Control ends a sandbox
// on that code, which a file that the save missed would otherwise get too.
func (r *run) explainFailedSave(call *nodev1.Run, err error) error {
	switch {
	case r.ended.Err() != nil || r.guest.exited():
		return errGone(call)
	case connect.CodeOf(coded(err)) == connect.CodeNotFound:
		return failure(connect.CodeInternal, "%s", err.Error())
	}
	return coded(err)
}

// save stores a guest's state durably.
func (n *Node) save(ctx context.Context, g *guest, shelf blob.Shelf, key string, how order.Order) (*blob.State, error) {
	defer n.pins.hold(g.base)()
	state := &blob.State{Base: g.base, Memory: how.Memory}
	if how.Memory {
		state.MemoryBytes = g.Usage().MemoryBytes
	}
	err := n.blobs.AddState(ctx, shelf, key, state, func(dir string) error {
		diskBytes, err := g.Save(dir, how, g.packs())
		if err != nil {
			return err
		}
		state.DiskBytes = min(max(diskBytes, 0), int64(g.base.DiskMiB)<<20)
		// The state counts on what the guest has written to its volumes.
		return n.volumes.Sync(g.ID)
	})
	if err != nil {
		return nil, err
	}
	saved, err := n.blobs.State(shelf, key)
	if err == nil {
		g.keepPacks(saved)
	}
	return saved, err
}

// Thaw implements nodev1.NodeServiceClient.
func (n *Node) Thaw(_ context.Context, req *nodev1.ThawRequest) (*nodev1.ThawResponse, error) {
	r, err := n.find(req.GetRun())
	if err != nil {
		return nil, err
	}
	r.overtakeSave(req.GetRun())
	r.transition.Lock()
	defer r.transition.Unlock()
	if err := r.inTurn(req.GetRun(), nil); err != nil {
		return nil, err
	}
	return &nodev1.ThawResponse{}, coded(r.thaw())
}

// overtakeSave ends the upload of a checkpoint that control has since given up, so
// that a slow bucket does not keep the guest frozen.
func (r *run) overtakeSave(call *nodev1.Run) {
	r.fence.Lock()
	defer r.fence.Unlock()
	if r.abortSave != nil && call.GetVersion() > r.version {
		r.abortSave(failure(connect.CodeAborted, "the checkpoint was given up"))
	}
}

func (r *run) thaw() error {
	if !r.frozen.Load() {
		return nil
	}
	if err := r.guest.Thaw(); err != nil {
		return err
	}
	r.frozen.Store(false)
	return os.Remove(r.guest.file(frozenFile))
}

// ListStates implements nodev1.NodeServiceClient.
func (n *Node) ListStates(ctx context.Context, _ *nodev1.ListStatesRequest) (*nodev1.ListStatesResponse, error) {
	states, err := n.blobs.ListStates(ctx)
	return &nodev1.ListStatesResponse{States: states}, coded(err)
}

// DeleteState implements nodev1.NodeServiceClient.
func (n *Node) DeleteState(ctx context.Context, req *nodev1.DeleteStateRequest) (*nodev1.DeleteStateResponse, error) {
	n.dropPools(func(p *pool) bool { return p.source.GetState() == req.GetState() })
	return &nodev1.DeleteStateResponse{}, coded(n.blobs.DeleteState(ctx, req.GetState()))
}
