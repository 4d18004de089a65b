package gvisor

import (
	"errors"
	"os"

	"gvisor.dev/gvisor/pkg/sentry/control"
	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/sentry/fscheckpoint"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/state"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/runsc/version"

	"hutch/internal/engine/order"
	"hutch/internal/engine/pack"
)

func (g *guest) save(r *request) error {
	defer g.watch.Spread()()
	if r.Freeze && !g.frozen {
		g.frozen = true
		if err := g.calls.Pause(nil, nil); err != nil {
			return err
		}
	}
	granted, err := r.files(bundleFile)
	if err != nil {
		return err
	}
	file := granted.take(bundleFile)
	return errors.Join(g.saveParts(r, &pack.BundleWriter{To: file}), file.Close())
}

func (g *guest) saveParts(r *request, bundle *pack.BundleWriter) error {
	switch {
	case r.Memory && !r.Rebootable:
		return g.saveMemory(r, bundle, nil)
	case r.Memory:
		return g.saveLayer(r, bundle, func(layer *kernel.FSSaveOpts) error { return g.saveMemory(r, bundle, layer) })
	}
	k := kernelOf(g.loader)
	return g.saveLayer(r, bundle, func(layer *kernel.FSSaveOpts) error { return k.FSSave(k.SupervisorContext(), layer) })
}

func (g *guest) saveMemory(r *request, bundle *pack.BundleWriter, layer *kernel.FSSaveOpts) error {
	forgetSpecs(g.loader)
	return g.memory.save(r, bundle, func(pages *pagesWriter) error {
		options := &state.SaveOpts{
			Destination:   newPart(bundle, kernelPart),
			PagesMetadata: newPart(bundle, memoryIndexPart),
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
func (g *guest) saveLayer(r *request, bundle *pack.BundleWriter, save func(*kernel.FSSaveOpts) error) error {
	root, err := fscheckpoint.ParseBundles([]string{"/"})
	if err != nil {
		return err
	}
	defer func() { r.outcome.DiskBytes = g.disk.last.Size() }()
	return g.disk.save(r, bundle, func(pages *pagesWriter) error {
		return save(&kernel.FSSaveOpts{RunscVersion: version.Version(), Bundles: []kernel.FSSaveBundle{{
			ManifestFile:      newPart(bundle, manifestPart),
			MultiTarFile:      newPart(bundle, treePart),
			PagesMetadataFile: newPart(bundle, diskIndexPart),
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
