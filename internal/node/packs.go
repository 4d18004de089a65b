package node

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"hutch/internal/blob"
)

// packsDir, in a guest's directory, links to the large packs of its last state,
// which may be deleted before the next save.
const packsDir = "packs"

// keepPacks cannot fail its caller: without packs the next save is only slower.
func (g *guest) keepPacks(last *blob.State) {
	packs := slices.DeleteFunc(slices.Clone(last.Files), func(f blob.File) bool { return !f.IsCommon() })
	g.packNames.Store(new(last.Packs()))
	err := os.RemoveAll(g.file(packsDir))
	if err == nil && len(packs) > 0 {
		err = last.LinkTo(g.file(packsDir), packs)
	}
	if err != nil {
		slog.Warn("a guest's next save will copy all its files", "guest", g.ID, "error", err)
	}
}

// packs gives the paths of the packs that the next save may share. A damaged one must not spread.
func (g *guest) packs() (paths []string) {
	kept, err := blob.ReadState(g.file(packsDir))
	if err != nil || kept.Verify() != nil {
		return nil
	}
	for _, pack := range kept.Files {
		paths = append(paths, filepath.Join(kept.Dir, pack.Name))
	}
	return paths
}
