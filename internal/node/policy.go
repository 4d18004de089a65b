package node

import (
	"context"
	"fmt"
	"time"

	"hutch/internal/gen/guestv1"
	"hutch/internal/gen/nodev1"
)

const trustPatience = 15 * time.Second

// SetPolicy implements nodev1.NodeServiceClient.
func (n *Node) SetPolicy(_ context.Context, req *nodev1.SetPolicyRequest) (*nodev1.SetPolicyResponse, error) {
	r, err := n.find(req.GetRun())
	if err != nil {
		return nil, err
	}
	if err := r.inTurn(req.GetRun(), func() error { return n.applyPolicy(r, r.guest, req.GetPolicy()) }); err != nil {
		return nil, coded(err)
	}
	r.needsPolicy.Store(false)
	// This comes second, so that a guest cannot put off a tighter policy.
	if req.GetPolicy().GetAuthority() != nil && !r.trustsRules.Load() && !r.frozen.Load() {
		n.trustRules(r, req.GetPolicy())
	}
	return &nodev1.SetPolicyResponse{}, nil
}

func (n *Node) applyPolicy(r *run, g *guest, policy *nodev1.Policy) error {
	return g.link.SetPolicy(policy, func(reason string) { n.journal.add(r.id, "warn", reason) })
}

// trustRules has a live guest trust the certificates that header rules need. The
// policy holds even if it will not.
func (n *Node) trustRules(r *run, policy *nodev1.Policy) {
	ctx, cancel := context.WithTimeout(r.ended, trustPatience)
	defer cancel()
	defer r.guest.agent.disconnect()
	_, err := r.guest.agent.Trust(ctx, &guestv1.TrustRequest{Certificates: n.network.TrustedCertificates(policy)})
	if err != nil {
		n.journal.add(r.id, "warn", fmt.Sprintf("The certificate for header rules could not be installed: %.500v", err))
	}
	r.trustsRules.Store(err == nil)
}
