package node

import (
	"context"

	"connectrpc.com/connect"

	"hutch/internal/gen/guestv1"
	"hutch/internal/gen/nodev1"
)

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
	case n.hasRunOut(req.GetTicket()):
		return nil, errLate
	case n.leaving.Load():
		n.stopped[id] = number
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
	if connect.CodeOf(coded(r.err)) == connect.CodeResourceExhausted {
		n.stopped[r.id] = max(n.stopped[r.id], r.number)
	}
}
