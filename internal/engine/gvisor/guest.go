package gvisor

import (
	"errors"
	"fmt"
	"os"
	"time"

	"gvisor.dev/gvisor/pkg/gomaxprocs"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/metric"
	"gvisor.dev/gvisor/runsc/boot"

	"hutch/internal/engine/order"
	"hutch/internal/engine/sentry"
)

// youth is how long a guest collects no garbage. At first its own loading needs the spare processor.
const youth = 150 * time.Millisecond

// guest is the gVisor kernel of this process.
type guest struct {
	loader *boot.Loader
	calls  controlCalls
	watch  *sentry.Watch
	door   sentry.Door
	frozen bool

	memory, disk packed
}

func (g *guest) start(r *request) error {
	if err := hostarch.CheckHostPageSize(); err != nil {
		return err
	}
	granted, err := r.files(order.ImageFile, order.ProgramsFile, order.DiskFile, order.LinkFile, order.WeightFile, bundleFile)
	if err != nil {
		return err
	}
	defer granted.closeRest()
	setBusy := weigher(granted.take(order.WeightFile), r.Weights)
	setBusy(false)
	saved, err := readParts(granted.take(bundleFile))
	if err != nil {
		return err
	}
	args, err := bootArgs(r.Order, granted)
	if err != nil {
		return err
	}
	if g.watch, err = sentry.Prepare(r.Limits, setBusy, (&spinner{}).set, &g.door); err != nil {
		return err
	}
	defer g.watch.Spread()()
	filter, err := systemCallFilter(args.ProcSelfFD)
	if err != nil {
		return fmt.Errorf("making the system call filter: %w", err)
	}
	if err := confine(r.Shared); err != nil {
		return fmt.Errorf("confining the guest's kernel: %w", err)
	}
	if !r.CPU.Hide {
		if err := leaveCPUIDAlone(); err != nil {
			return err
		}
	}
	if g.loader, err = boot.New(args); err != nil {
		return err
	}
	g.calls = callsOf(g.loader)
	finishLayer, err := g.restoreLayer(r, saved)
	if err != nil {
		return err
	}
	g.loader.PreSeccompCallback = func(int) {
		if err := filter.install(); err != nil {
			die(fmt.Errorf("installing the system call filter: %w", err))
		}
	}
	if err := metric.Initialize(); err != nil {
		return err
	}
	// Two goroutines that block in the host are about to start. Go can take 10 ms
	// to notice that they hold its processors.
	gomaxprocs.Add(1)
	defer gomaxprocs.Add(-1)
	go g.run()

	network := networkArgs(r.Link, granted.take(order.LinkFile), r.Memory)
	if err := errors.Join(g.calls.SetNetworkArgs(network, nil), network.Files[0].Close()); err != nil {
		return err
	}
	if r.Memory {
		err = g.restoreMemory(r, saved)
	} else {
		err = g.calls.StartRoot(&args.ID, nil)
	}
	if err != nil {
		return err
	}
	r.outcome.Connects = true
	return finishLayer()
}

func (g *guest) connect(r *request) error {
	for _, socket := range r.sockets {
		g.door.Admit(kernelOf(g.loader), socket)
	}
	return nil
}

func weigher(file *os.File, weights order.Weights) (setBusy func(bool)) {
	return func(busy bool) {
		weight := weights.Quiet
		if busy {
			weight = weights.Busy
		}
		// If the host refuses, all guests rank alike.
		_, _ = file.WriteAt(fmt.Append(nil, weight), 0)
	}
}

// run ends the process when the guest's init has exited.
func (g *guest) run() {
	g.loader.WaitForStartSignal()
	if g.loader.Run() == nil {
		go g.watch.Run(kernelOf(g.loader), wakesOf(kernelOf(g.loader)))
		time.AfterFunc(youth, func() { tendHeap(kernelOf(g.loader)) })
		g.loader.WaitExit()
	}
	os.Exit(0)
}
