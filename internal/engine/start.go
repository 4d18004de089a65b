package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"hutch/internal/engine/order"
)

// Plan is what a guest starts from. Its paths are the host's.
type Plan struct {
	// Build is the directory of InstallBuild. It must stay until Destroy.
	Build string
	Image string
	// State is a directory that Save filled. Without it the guest boots the image.
	State string
	// Memory says to restore the state's memory rather than boot on its files.
	Memory bool
	// Shared is the directory under which the guest's volumes are mounted.
	Shared string
	Limits order.Limits

	Link   order.Link
	Socket *os.File
	// InNamespace runs a function on a thread in the link's network namespace.
	InNamespace func(func() error) error
}

// Start returns when the guest's kernel is up, and the agent may not be yet.
// After a failure the caller must Destroy the guest.
func (g *Guest) Start(ctx context.Context, plan Plan) error {
	g.record.Cgroup = g.engine.cgroups.guests.child(g.ID)
	if err := g.saveRecord(); err != nil {
		return err
	}
	if err := g.record.Cgroup.create(plan.Limits); err != nil {
		return fmt.Errorf("making the guest's cgroup: %w", err)
	}
	if err := g.spawn(plan); err != nil {
		return fmt.Errorf("starting the engine: %w", err)
	}
	if err := g.saveRecord(); err != nil {
		return err
	}
	start := order.Order{Verb: order.Start, Shared: plan.Shared, Link: plan.Link, Limits: plan.Limits, Memory: plan.Memory}
	_, err := g.carryOut(ctx, start, func(name string) (*os.File, error) {
		switch name {
		case order.ImageFile:
			return os.Open(plan.Image)
		case order.ProgramsFile:
			return os.Open(filepath.Join(plan.Build, programsImage))
		case order.DiskFile:
			return os.OpenFile(g.path(diskName), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		case order.LinkFile:
			return plan.Socket, nil
		}
		file, err := openStateFile(plan.State, name, os.O_RDONLY)
		if plan.State == "" || errors.Is(err, fs.ErrNotExist) {
			return nil, errNoFile
		}
		return file, err
	})
	return err
}
