package control

import (
	"context"
	"errors"
	"net"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// Node runs the sandboxes of one machine. Its errors are Connect errors.
type Node interface {
	nodev1.NodeServiceClient
	Volumes() nodev1.VolumeServiceClient
	// Dial connects to a guest's port. It gives not_found if the run is not there,
	// unavailable while it is frozen, and wraps syscall.ECONNREFUSED if nothing listens.
	Dial(ctx context.Context, run *nodev1.Run, port int) (net.Conn, error)
}

func runOf(sb *sandbox.Sandbox) *nodev1.Run {
	return &nodev1.Run{SandboxId: sb.ID, Number: sb.Run, Version: sb.Version}
}

func sourceOf(source sandbox.Source, r sandbox.Resources) *nodev1.Source {
	return &nodev1.Source{
		Image: source.Image, State: source.State, Reboot: source.Reboot,
		Resources: &nodev1.Resources{Cpus: int32(r.CPUs), MemoryMib: int32(r.MemoryMiB), DiskMib: int32(r.DiskMiB)}, //nolint:gosec // Builds bound them.
	}
}

// SourceOf is what a build's sandboxes start from.
func SourceOf(build *sandbox.Build) *nodev1.Source { return sourceOf(build.Source, build.Resources) }

func startRequest(sb *sandbox.Sandbox, policy *nodev1.Policy) *nodev1.StartRequest {
	request := &nodev1.StartRequest{
		Run: runOf(sb), Source: sourceOf(sb.Origin, sb.Resources), TemplateId: sb.TemplateID,
		DefaultUser: sb.Defaults.User, Workdir: sb.Defaults.Workdir, Env: sb.Environment(), Policy: policy,
	}
	for _, m := range sb.Mounts {
		request.Volumes = append(request.Volumes, &nodev1.VolumeMount{VolumeId: m.VolumeID, Path: m.Path})
	}
	return request
}

func (c *Control) stopRun(ctx context.Context, sb *sandbox.Sandbox) error {
	node, err := c.Reach(ctx, sb.NodeID)
	if err == nil {
		_, err = node.Stop(ctx, &nodev1.StopRequest{Run: runOf(sb)})
	}
	return nodeError("the sandbox could not be stopped", err)
}

func (c *Control) thaw(ctx context.Context, sb *sandbox.Sandbox) error {
	node, err := c.Reach(ctx, sb.NodeID)
	if err == nil {
		_, err = node.Thaw(ctx, &nodev1.ThawRequest{Run: runOf(sb)})
	}
	return err
}

func (c *Control) setPolicy(ctx context.Context, sb *sandbox.Sandbox, policy *nodev1.Policy) error {
	node, err := c.Reach(ctx, sb.NodeID)
	if err == nil {
		_, err = node.SetPolicy(ctx, &nodev1.SetPolicyRequest{Run: runOf(sb), Policy: policy})
	}
	return err
}

// checkpoint saves the pending state, and gives the step that records what it needs.
func (c *Control) checkpoint(ctx context.Context, sb *sandbox.Sandbox, freeze bool) (store.Step, error) {
	node, err := c.Reach(ctx, sb.NodeID)
	if err != nil {
		return nil, err
	}
	saved, err := node.Checkpoint(ctx, &nodev1.CheckpointRequest{
		Run: runOf(sb), State: sb.Pending.ID, Memory: sb.Pending.Memory, Freeze: freeze, Gently: sb.Moving(),
	})
	if !sb.Pending.Memory {
		return nil, err
	}
	return store.NeedCPU(sb.Pending.ID, saved.GetCpuLevel()), err
}

func isMissing(err error) bool { return connect.CodeOf(err) == connect.CodeNotFound }

// nodeError turns a node's error into one for users. Any kind of failure that is
// not listed may pass, and has changed nothing.
func nodeError(summary string, err error) error {
	if err == nil {
		return nil
	}
	kind, ok := map[connect.Code]error{
		connect.CodeInvalidArgument:   sandbox.ErrInvalid,
		connect.CodeUnimplemented:     sandbox.ErrUnsupported,
		connect.CodeResourceExhausted: sandbox.ErrHostFull,
		connect.CodeDataLoss:          sandbox.ErrDamaged,
	}[connect.CodeOf(err)]
	if !ok {
		kind = sandbox.ErrUnavailable
	}
	return sandbox.Errorf(kind, "%s: %s", summary, reason(err))
}

func reason(err error) string {
	if e, ok := errors.AsType[*connect.Error](err); ok {
		return e.Message()
	}
	return err.Error()
}
