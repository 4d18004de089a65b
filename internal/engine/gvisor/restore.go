package gvisor

import (
	"gvisor.dev/gvisor/pkg/sentry/state/stateio"

	"hutch/internal/engine/order"
)

// The files of a state, besides its packs.
const (
	kernelFile      = order.StatePrefix + "kernel"
	memoryIndexFile = order.StatePrefix + "memory_index"
	memoryMapFile   = order.StatePrefix + "memory_map"

	manifestFile  = order.StatePrefix + "manifest"
	treeFile      = order.StatePrefix + "tree"
	diskIndexFile = order.StatePrefix + "disk_index"
	diskMapFile   = order.StatePrefix + "disk_map"
)

var (
	memoryFiles = []string{kernelFile, memoryIndexFile, memoryMapFile}
	// Without these, the writable layer is among the memory's files.
	layerFiles = []string{manifestFile, treeFile, diskIndexFile, diskMapFile}
)

// restoreMemory returns once the guest runs. Its pages follow in the background.
func (g *guest) restoreMemory(r *request, granted files) error {
	pages, err := g.memory.open(r, granted)
	if err != nil {
		return err
	}
	return loadKernel(g.loader, granted.take(kernelFile), stateio.NewBufioReadCloser(granted.take(memoryIndexFile)), pages)
}

// restoreLayer begins to load the writable layer.
func (g *guest) restoreLayer(r *request, granted files) error {
	pages, err := g.disk.open(r, granted)
	if err != nil {
		return err
	}
	return loadLayer(g.loader, layerReaders{
		manifest: granted.take(manifestFile), tree: granted.take(treeFile), index: granted.take(diskIndexFile), pages: pages,
	})
}
