package gvisor

// This file holds what is used of gVisor without being exported, and strays.go reads
// two of its formats. The compiler checks neither, so read both against the source
// when the pinned version changes.

import (
	"io"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/sentry/state"
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"
	"gvisor.dev/gvisor/runsc/boot"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/starttime"
)

// controlCalls is what runsc would ask for over the sentry's control socket.
type controlCalls interface {
	SetNetworkArgs(*sentryapi.CreateLinksAndRoutesArgs, *struct{}) error
	StartRoot(*string, *struct{}) error
	Pause(_, _ *struct{}) error
	Resume(_, _ *struct{}) error
}

func field(of reflect.Value, name string) reflect.Value {
	hidden := of.Elem().FieldByName(name)
	return reflect.NewAt(hidden.Type(), hidden.Addr().UnsafePointer()).Elem()
}

func callsOf(loader *boot.Loader) controlCalls {
	return field(field(reflect.ValueOf(loader), "ctrl"), "manager").Interface().(controlCalls)
}

// kernelOf must be asked each time, because a restore replaces the kernel.
func kernelOf(loader *boot.Loader) *kernel.Kernel {
	return field(reflect.ValueOf(loader), "k").Interface().(*kernel.Kernel)
}

// wakesOf reads the channel that is closed when a task starts to run while none does.
func wakesOf(k *kernel.Kernel) (next func() <-chan struct{}) {
	mu := field(reflect.ValueOf(k), "runningTasksMu").Addr().Interface().(sync.Locker)
	wake := field(reflect.ValueOf(k), "taskActivityCh").Addr().Interface().(*chan struct{})
	return func() <-chan struct{} {
		mu.Lock()
		defer mu.Unlock()
		return *wake
	}
}

// checkpoint is the control call of that name, but takes writers in place of files.
//
//go:linkname checkpoint gvisor.dev/gvisor/runsc/boot.(*Loader).saveWithOpts
func checkpoint(*boot.Loader, *state.SaveOpts, *controlapi.SaveRestoreExecOpts) error

//go:linkname createMemoryFile gvisor.dev/gvisor/runsc/boot.createMemoryFile
func createMemoryFile(hugePages bool, host boot.HostTHP) (*pgalloc.MemoryFile, error)

//go:linkname restoreContainer gvisor.dev/gvisor/runsc/boot.(*restorer).restoreContainerInfo
func restoreContainer(restorer unsafe.Pointer, loader *boot.Loader, container unsafe.Pointer) (bool, error)

// loadKernel is the control call Restore, but takes readers in place of files.
func loadKernel(loader *boot.Loader, saved, index io.ReadCloser, pages stateio.AsyncReader) error {
	l := reflect.ValueOf(loader)
	memory, err := createMemoryFile(true, field(l, "hostTHP").Interface().(boot.HostTHP))
	if err != nil {
		return err
	}
	stream, metadata, err := state.NewStatefileReader(saved, nil)
	if err != nil {
		return err
	}
	manager, timer := field(field(l, "ctrl"), "manager"), starttime.Timer("Restore")
	restorer := reflect.New(field(manager, "restorer").Type().Elem())
	for name, value := range map[string]any{
		"cm": manager.Interface(), "totalContainers": 1, "background": true, "timer": timer,
		"mainMF": memory, "stateFile": stream, "metadata": metadata,
		"asyncMFLoader": kernel.NewAsyncMFLoader(index, pages, memory, timer.Fork("pages"), pgalloc.AsyncPagesFileLoadOpts{}),
	} {
		field(restorer, name).Set(reflect.ValueOf(value))
	}
	field(manager, "restorer").Set(restorer)
	const restoringUnstarted = 2
	field(l, "state").SetInt(restoringUnstarted)
	kernelOf(loader).Pause()
	_, err = restoreContainer(restorer.UnsafePointer(), loader, field(l, "root").Addr().UnsafePointer())
	return err
}

// layerReaders has the layout of boot.fsRestoreOpts.
type layerReaders struct {
	manifest, tree, index io.ReadCloser
	pages                 stateio.AsyncReader
}

//go:linkname startFSRestore gvisor.dev/gvisor/runsc/boot.startFSRestore
func startFSRestore([]layerReaders) (unsafe.Pointer, error)

// loadLayer does what boot.Args.FSRestoreFDs would, but takes readers in place of files.
func loadLayer(loader *boot.Loader, from layerReaders) error {
	restore, err := startFSRestore([]layerReaders{from})
	target := field(reflect.ValueOf(loader), "fsRestore")
	target.Set(reflect.NewAt(target.Type().Elem(), restore))
	return err
}

// forgetLayer drops what gVisor keeps for a container that might start again: the
// saved tree, of 2 KiB a file, and the packs' descriptors once all pages are in.
func forgetLayer(loader *boot.Loader) {
	restore := field(reflect.ValueOf(loader), "fsRestore")
	for _, bundle := range field(restore, "fsBundles").Seq2() {
		field(bundle, "apfl").Interface().(*pgalloc.AsyncPagesFileLoad).MemoryFilesDone()
	}
	restore.SetZero()
}

// forgetSpecs spares a save the encoding of what only runsc's own restore reads.
func forgetSpecs(loader *boot.Loader) { field(reflect.ValueOf(loader), "containerSpecs").Clear() }

// typesFingerprint tells gVisor that a state comes from the same program. Hutch
// knows that from the build's hash, and working it out would take 10 ms a restore.
//
//go:linkname typesFingerprint gvisor.dev/gvisor/pkg/state.fingerprint
var typesFingerprint atomic.Uint64

func init() { typesFingerprint.Store(1) }

//go:linkname neverSpin gvisor.dev/gvisor/pkg/sentry/platform/systrap.neverEnableFastPath
var neverSpin bool

//go:linkname controlSpinning gvisor.dev/gvisor/pkg/sentry/platform/systrap.controlFastPath
func controlSpinning()

//go:linkname spinState gvisor.dev/gvisor/pkg/sentry/platform/systrap.fastpath
var spinState byte

//go:linkname switchTimes gvisor.dev/gvisor/pkg/sentry/platform/systrap.latencies
var switchTimes [2][80]uint64

//go:linkname mostSpinners gvisor.dev/gvisor/pkg/sentry/platform/systrap.fastPathContextLimit
var mostSpinners uint32

//go:linkname spinInKernel gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).enableSentryFP
func spinInKernel(state *byte)

//go:linkname spinInStubs gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).enableStubFP
func spinInStubs(state *byte)

// These two act on every second call, and say so.

//go:linkname sleepInKernel gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).disableSentryFP
func sleepInKernel(state *byte) bool

//go:linkname sleepInStubs gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).disableStubFP
func sleepInStubs(state *byte) bool

//go:linkname forgiveKernel gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).sentryFPSuccess
func forgiveKernel(state *byte)

//go:linkname forgiveStubs gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).stubFPSuccess
func forgiveStubs(state *byte)
