package gvisor

import (
	"fmt"
	"io"
	"os"

	"gvisor.dev/gvisor/runsc/boot/sentryapi"

	"hutch/internal/engine/order"
	"hutch/internal/engine/pack"
)

// The files of a state, besides its packs.
const (
	kernelFile      = order.StatePrefix + "kernel"
	memoryIndexFile = order.StatePrefix + "memory_index"
	memoryFile      = order.StatePrefix + "memory"

	manifestFile  = order.StatePrefix + "manifest"
	treeFile      = order.StatePrefix + "tree"
	diskIndexFile = order.StatePrefix + "disk_index"
	diskMapFile   = order.StatePrefix + "disk_map"
)

var (
	// memoryFiles is in the order in which gVisor takes them.
	memoryFiles = []string{kernelFile, memoryIndexFile, memoryFile}
	// Without these, the writable layer is among the memory's files.
	layerFiles = []string{manifestFile, treeFile, diskIndexFile, diskMapFile}
)

func packName(id pack.ID) string { return fmt.Sprintf("%s%x", order.PackPrefix, id) }

// restoreMemory returns once the guest runs. Its pages follow in the background.
func (g *guest) restoreMemory(granted files, hasLayer bool) error {
	options := sentryapi.RestoreOpts{HavePagesFile: true, Background: true, SplitFSRestore: hasLayer}
	for _, name := range memoryFiles {
		file := granted.take(name)
		if file == nil {
			return fmt.Errorf("%s is missing", name)
		}
		defer file.Close()
		options.Files = append(options.Files, file)
	}
	return g.calls.Restore(&options, &sentryapi.RestoreReply{})
}

// restoreLayer begins to load the writable layer.
func (g *guest) restoreLayer(r *request, granted files) (err error) {
	mapFile := granted.take(diskMapFile)
	defer mapFile.Close()
	stored, err := io.ReadAll(mapFile)
	if err != nil {
		return err
	}
	if g.disk, err = pack.ParseMap(stored); err != nil {
		return err
	}
	var opened []*os.File
	packs := map[pack.ID]io.ReaderAt{}
	for id := range g.disk.Use() {
		one, err := r.files(packName(id))
		if err != nil {
			return err
		}
		if file := one.take(packName(id)); file != nil {
			packs[id], opened = file, append(opened, file)
		}
	}
	disk, err := pack.NewReader(g.disk, packs)
	if err != nil {
		return err
	}
	return loadLayer(g.loader, layerReaders{
		manifest: granted.take(manifestFile), tree: granted.take(treeFile), index: granted.take(diskIndexFile),
		pages: &pagesReader{disk: disk, packs: opened},
	})
}
