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
	Image string
	// State is a directory that Save filled. Without it the guest boots the image.
	State string
	// Memory says to restore the state's memory rather than boot on its files.
	Memory bool
	// Shared is the directory under which the guest's volumes are mounted.
	Shared string
	Limits order.Limits
	CPU    order.CPU

	Link   order.Link
	Socket *os.File
}

// Start follows Spawn, and returns when the guest's kernel is up, and the agent may not be yet.
// After a failure the caller must Destroy the guest. connects says whether its build takes Connect.
func (g *Guest) Start(ctx context.Context, plan Plan) (connects bool, err error) {
	if err := g.record.Cgroup.limit(plan.Limits); err != nil {
		return false, fmt.Errorf("limiting the guest's cgroup: %w", err)
	}
	start := order.Order{
		Verb: order.Start, Shared: plan.Shared, Link: plan.Link, Limits: plan.Limits, CPU: plan.CPU, Weights: idleWhenBusy, Memory: plan.Memory,
	}
	blobs, ranksItself := g.engine.blobs, false
	reply, err := g.carryOut(ctx, start, func(name string) (*os.File, error) {
		switch name {
		case order.ImageFile:
			return blobs.open(plan.Image)
		case order.ProgramsFile:
			return blobs.open(filepath.Join(g.build, programsImage))
		case order.DiskFile:
			return create(g.path(diskName))
		case order.LinkFile:
			return plan.Socket, nil
		case order.WeightFile:
			ranksItself = true
			return ifExists(os.OpenFile(g.record.Cgroup.path(idleFile), os.O_WRONLY, 0))
		}
		return ifExists(openStateFile(plan.State, name, blobs.open))
	})
	if !ranksItself {
		g.RankAsBusy()
	}
	return reply.Connects, err
}

// RankAsBusy is for a build that cannot say when it is, and would starve the guests that do.
func (g *Guest) RankAsBusy() { g.record.Cgroup.rank(idleWhenBusy.Busy) }

func ifExists(file *os.File, err error) (*os.File, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoFile
	}
	return file, err
}
