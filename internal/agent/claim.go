package agent

import (
	"context"
	"log/slog"
	"maps"

	"hutch/internal/agent/account"
	"hutch/internal/gen/guestv1"
)

func (a *agent) Ping(context.Context, *guestv1.PingRequest) (*guestv1.PingResponse, error) {
	return &guestv1.PingResponse{}, nil
}

func (a *agent) Claim(ctx context.Context, req *guestv1.ClaimRequest) (*guestv1.ClaimResponse, error) {
	a.connections.dropOthers(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.claim = req
	claimed := &guestv1.ClaimResponse{}
	if err := a.mounts.match(req.GetMounts()); err != nil {
		claimed.MountError = err.Error()
	}
	if err := a.apply(req.GetTrustedCertificates()); err != nil {
		// As at boot, a full disk must not lock the owner out.
		slog.Warn("the extra certificates are not trusted", "error", err)
	}
	return claimed, nil
}

func (a *agent) Trust(_ context.Context, req *guestv1.TrustRequest) (*guestv1.TrustResponse, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return &guestv1.TrustResponse{}, a.apply(req.GetCertificates())
}

// apply puts the claim into effect, even if the certificates cannot be.
func (a *agent) apply(certificates []byte) error {
	env, err := a.trust.install(certificates)
	maps.Copy(env, a.claim.GetEnv())
	env["E2B_SANDBOX"] = "true"
	env["E2B_SANDBOX_ID"] = a.claim.GetSandboxId()
	env["E2B_TEMPLATE_ID"] = a.claim.GetTemplateId()
	a.accounts.SetDefaults(account.Defaults{User: a.claim.GetDefaultUser(), Workdir: a.claim.GetWorkdir(), Env: env})
	a.interpreter.update()
	return err
}
