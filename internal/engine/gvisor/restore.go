package gvisor

import "sync"

// restoreMemory returns once the guest runs. Its pages follow in the background.
func (g *guest) restoreMemory(r *request, saved savedParts) error {
	pages, err := g.memory.open(r, saved, g.watch.Spread())
	if err != nil {
		return err
	}
	return loadKernel(g.loader, saved.open(kernelPart), saved.open(memoryIndexPart), pages)
}

// restoreLayer begins to load the writable layer, if the state has that apart.
// finish is for when the guest has started.
func (g *guest) restoreLayer(r *request, saved savedParts) (finish func() error, err error) {
	if saved[manifestPart] == nil {
		return func() error { return nil }, nil
	}
	pages, err := g.disk.open(r, saved, g.watch.Spread())
	if err != nil {
		return nil, err
	}
	strays := func() ([]step, error) { return nil, nil }
	if r.Memory {
		// The memory has the tree too, and gVisor would read this one for nothing.
		delete(saved, treePart)
	} else {
		strays = sync.OnceValues(func() ([]step, error) { return strayReferences(saved.open(diskIndexPart), saved.open(treePart)) })
		go func() { _, _ = strays() }()
	}
	finish = func() error {
		forgetLayer(g.loader)
		steps, err := strays()
		dropReferences(diskOf(kernelOf(g.loader)), steps)
		return err
	}
	return finish, loadLayer(g.loader, layerReaders{
		manifest: saved.open(manifestPart), tree: saved.open(treePart), index: saved.open(diskIndexPart), pages: pages,
	})
}
