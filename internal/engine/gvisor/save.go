package gvisor

import (
	"os"
	"slices"

	"gvisor.dev/gvisor/pkg/sentry/control"
	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/sentry/fscheckpoint"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/state"
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/runsc/version"

	"hutch/internal/engine/order"
)

func (g *guest) save(r *request) error {
	if r.Freeze && !g.frozen {
		g.frozen = true
		if err := g.calls.Pause(nil, nil); err != nil {
			return err
		}
	}
	var names []string
	if r.Memory {
		names = memoryFiles
	}
	withLayer := r.Rebootable || !r.Memory
	if withLayer {
		names = slices.Concat(names, layerFiles)
	}
	granted, err := r.files(names...)
	if err != nil {
		return err
	}
	defer granted.closeRest()
	switch {
	case !withLayer:
		return g.saveMemory(r, granted, nil)
	case r.Memory:
		return g.saveLayer(r, granted, func(layer *kernel.FSSaveOpts) error { return g.saveMemory(r, granted, layer) })
	}
	k := kernelOf(g.loader)
	return g.saveLayer(r, granted, func(layer *kernel.FSSaveOpts) error { return k.FSSave(k.SupervisorContext(), layer) })
}

func (g *guest) saveMemory(r *request, granted files, layer *kernel.FSSaveOpts) error {
	return g.memory.save(r, granted, func(pages *pagesWriter) error {
		options := &state.SaveOpts{
			Destination:   granted.take(kernelFile),
			PagesMetadata: stateio.NewBufioWriteCloser(granted.take(memoryIndexFile)),
			PagesFile:     pages,
			Metadata:      statefile.CompressionLevelNone.ToMetadata(),
			// Otherwise a save that fails takes the guest with it.
			Resume:                         true,
			AppMFExcludeCommittedZeroPages: true,
			FSSaveOpts:                     layer,
		}
		defer options.Close()
		return checkpoint(g.loader, options, &controlapi.SaveRestoreExecOpts{})
	})
}

// saveLayer gives save the writers for the writable layer, which it must close.
func (g *guest) saveLayer(r *request, granted files, save func(*kernel.FSSaveOpts) error) error {
	root, err := fscheckpoint.ParseBundles([]string{"/"})
	if err != nil {
		return err
	}
	return g.disk.save(r, granted, func(pages *pagesWriter) error {
		return save(&kernel.FSSaveOpts{RunscVersion: version.Version(), Bundles: []kernel.FSSaveBundle{{
			ManifestFile:      stateio.NewBufioWriteCloser(granted.take(manifestFile)),
			MultiTarFile:      stateio.NewBufioWriteCloser(granted.take(treeFile)),
			PagesMetadataFile: stateio.NewBufioWriteCloser(granted.take(diskIndexFile)),
			PagesFile:         pages,
			Paths:             root[0].Paths,
		}}})
	})
}

func (g *guest) thaw(*request) error {
	if !g.frozen {
		return nil
	}
	g.frozen = false
	return g.calls.Resume(nil, nil)
}

func (g *guest) export(r *request) error {
	granted, err := r.files(order.OutputFile)
	if err != nil {
		return err
	}
	options := &controlapi.TarRootfsUpperLayerOpts{ContainerID: containerID}
	options.Files = []*os.File{granted.take(order.OutputFile)}
	return (&control.Fs{Kernel: kernelOf(g.loader)}).TarRootfsUpperLayer(options, nil)
}
