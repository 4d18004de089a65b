package gvisor

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/pkg/fd"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/metric"
	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/runsc/boot"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"

	"hutch/internal/engine/order"
	"hutch/internal/engine/sentry"
)

// guest is the gVisor kernel of this process.
type guest struct {
	loader *boot.Loader
	calls  controlCalls
	frozen bool
}

// controlCalls is what runsc would ask for over the sentry's control socket.
type controlCalls interface {
	SetNetworkArgs(*sentryapi.CreateLinksAndRoutesArgs, *struct{}) error
	StartRoot(*string, *struct{}) error
	Restore(*sentryapi.RestoreOpts, *sentryapi.RestoreReply) error
	Checkpoint(*controlapi.SaveOpts, *struct{}) error
	FSSave(*sentryapi.FSSaveArgs, *struct{}) error
	Pause(_, _ *struct{}) error
	Resume(_, _ *struct{}) error
}

// unexported follows pointer fields that gVisor keeps to itself.
func unexported[T any](from any, path ...string) T {
	value := reflect.ValueOf(from)
	for _, name := range path {
		value = value.Elem().FieldByName(name)
	}
	return reflect.NewAt(value.Type().Elem(), value.UnsafePointer()).Interface().(T)
}

// kernel is looked up each time, because a restore replaces it.
func (g *guest) kernel() *kernel.Kernel { return unexported[*kernel.Kernel](g.loader, "k") }

func (g *guest) start(r *request) error {
	debug.SetTraceback("system")
	cpuid.Initialize()
	if err := hostarch.CheckHostPageSize(); err != nil {
		return err
	}
	files, err := r.files(slices.Concat([]string{order.ImageFile, order.ProgramsFile, order.DiskFile, order.LinkFile}, memoryFiles, layerFiles)...)
	if err != nil {
		return err
	}
	args, err := bootArgs(r.Order, files)
	if err != nil {
		return err
	}
	if _, ok := files[layerFiles[0]]; ok {
		for _, name := range layerFiles {
			args.FSRestoreFDs = append(args.FSRestoreFDs, fd.New(files[name]))
		}
	}
	sentry.Prepare(r.Limits)
	filter, err := systemCallFilter(args.ProcSelfFD)
	if err != nil {
		return fmt.Errorf("making the system call filter: %w", err)
	}
	if err := confine(r.Shared); err != nil {
		return fmt.Errorf("confining the guest's kernel: %w", err)
	}
	if g.loader, err = boot.New(args); err != nil {
		return err
	}
	g.calls = unexported[controlCalls](g.loader, "ctrl", "manager")
	g.loader.PreSeccompCallback = func(int) {
		if err := filter.install(); err != nil {
			die(fmt.Errorf("installing the system call filter: %w", err))
		}
	}
	metric.Initialize()
	go g.run()

	network := networkArgs(r.Link, os.NewFile(uintptr(files[order.LinkFile]), order.LinkFile), r.Memory)
	if err := errors.Join(g.calls.SetNetworkArgs(network, nil), network.Files[0].Close()); err != nil {
		return err
	}
	if r.Memory {
		return g.restore(files)
	}
	for _, name := range memoryFiles {
		if unused, ok := files[name]; ok {
			_ = unix.Close(unused)
		}
	}
	return g.calls.StartRoot(&args.ID, nil)
}

// run ends the process when the guest's init has exited.
func (g *guest) run() {
	g.loader.WaitForStartSignal()
	if g.loader.Run() == nil {
		go trimWhenIdle(g.kernel())
		g.loader.WaitExit()
	}
	os.Exit(0)
}
