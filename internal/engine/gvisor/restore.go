package gvisor

// restoreMemory returns once the guest runs. Its pages follow in the background.
func (g *guest) restoreMemory(r *request, saved savedParts) error {
	pages, err := g.memory.open(r, saved)
	if err != nil {
		return err
	}
	return loadKernel(g.loader, saved.open(kernelPart), saved.open(memoryIndexPart), pages)
}

// restoreLayer begins to load the writable layer.
func (g *guest) restoreLayer(r *request, saved savedParts) error {
	pages, err := g.disk.open(r, saved)
	if err != nil {
		return err
	}
	return loadLayer(g.loader, layerReaders{
		manifest: saved.open(manifestPart), tree: saved.open(treePart), index: saved.open(diskIndexPart), pages: pages,
	})
}
