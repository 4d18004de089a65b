package node

import (
	"context"

	"hutch/internal/gen/nodev1"
)

// SetPolicy implements nodev1.NodeServiceClient.
func (n *Node) SetPolicy(_ context.Context, req *nodev1.SetPolicyRequest) (*nodev1.SetPolicyResponse, error) {
	r, err := n.find(req.GetRun())
	if err != nil {
		return nil, err
	}
	if err := n.applyPolicy(r, r.guest, req.GetPolicy()); err != nil {
		return nil, coded(err)
	}
	r.needsPolicy.Store(false)
	return &nodev1.SetPolicyResponse{}, nil
}

func (n *Node) applyPolicy(r *run, g *guest, policy *nodev1.Policy) error {
	return g.link.SetPolicy(policy, func(reason string) { n.journal.add(r.id, "warn", reason) })
}
