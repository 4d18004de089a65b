package gvisor

import (
	"os"
	"slices"
	"sync/atomic"
	_ "unsafe" // For go:linkname.

	"gvisor.dev/gvisor/pkg/sentry/control"
	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/sentry/fscheckpoint"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"

	"hutch/internal/engine/order"
)

// The files of a state, each set in the order in which gVisor takes it.
var (
	memoryFiles = []string{order.StatePrefix + "kernel", order.StatePrefix + "memory_index", order.StatePrefix + "memory"}
	// Without these, the writable layer is among the memory's files.
	layerFiles = []string{order.StatePrefix + "manifest", order.StatePrefix + "tree", order.StatePrefix + "disk_index", order.StatePrefix + "disk"}
)

// typesFingerprint tells gVisor that a state comes from the same program. Hutch
// knows that from the build's hash, and working it out would take 10 ms a restore.
//
//go:linkname typesFingerprint gvisor.dev/gvisor/pkg/state.fingerprint
var typesFingerprint atomic.Uint64

func init() { typesFingerprint.Store(1) }

func payload(files map[string]int, names []string) (p urpc.FilePayload) {
	for _, name := range names {
		if fd, ok := files[name]; ok {
			p.Files = append(p.Files, os.NewFile(uintptr(fd), name))
		}
	}
	return p
}

// restore returns once the guest runs. Its pages follow in the background.
func (g *guest) restore(files map[string]int) error {
	_, split := files[layerFiles[0]]
	options := sentryapi.RestoreOpts{FilePayload: payload(files, memoryFiles), HavePagesFile: true, Background: true, SplitFSRestore: split}
	defer options.Close()
	return g.calls.Restore(&options, &sentryapi.RestoreReply{})
}

func (g *guest) save(r *request) error {
	if r.Freeze && !g.frozen {
		g.frozen = true
		if err := g.calls.Pause(nil, nil); err != nil {
			return err
		}
	}
	var names []string
	var layer []fscheckpoint.Bundle
	var err error
	if r.Memory {
		names = memoryFiles
	}
	if r.Rebootable || !r.Memory {
		names = slices.Concat(names, layerFiles)
		if layer, err = fscheckpoint.ParseBundles([]string{"/"}); err != nil {
			return err
		}
	}
	files, err := r.files(names...)
	if err != nil {
		return err
	}
	to := payload(files, names)
	defer to.Close()
	if !r.Memory {
		return g.calls.FSSave(&sentryapi.FSSaveArgs{FilePayload: to, Paths: layer}, nil)
	}
	return g.calls.Checkpoint(&controlapi.SaveOpts{
		FilePayload:   to,
		Metadata:      statefile.CompressionLevelNone.ToMetadata(),
		HavePagesFile: true,
		// Otherwise a save that fails takes the guest with it.
		Resume:                         true,
		AppMFExcludeCommittedZeroPages: true,
		SplitFSCheckpointPaths:         layer,
	}, nil)
}

func (g *guest) thaw(*request) error {
	if !g.frozen {
		return nil
	}
	g.frozen = false
	return g.calls.Resume(nil, nil)
}

func (g *guest) export(r *request) error {
	files, err := r.files(order.OutputFile)
	if err != nil {
		return err
	}
	layers := control.Fs{Kernel: g.kernel()}
	return layers.TarRootfsUpperLayer(&controlapi.TarRootfsUpperLayerOpts{
		ContainerID: containerID, FilePayload: payload(files, []string{order.OutputFile}),
	}, nil)
}
