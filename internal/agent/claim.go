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

	env, err := a.trust.install(req.GetTrustedCertificates())
	if err != nil {
		// As at boot, a full disk must not lock the owner out.
		slog.Warn("the extra certificates are not trusted", "error", err)
	}
	maps.Copy(env, req.GetEnv())
	env["E2B_SANDBOX"] = "true"
	env["E2B_SANDBOX_ID"] = req.GetSandboxId()
	env["E2B_TEMPLATE_ID"] = req.GetTemplateId()
	a.accounts.SetDefaults(account.Defaults{User: req.GetDefaultUser(), Workdir: req.GetWorkdir(), Env: env})
	a.interpreter.update()
	return &guestv1.ClaimResponse{}, nil
}
