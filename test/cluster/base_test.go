package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"hutch/internal/image"
	"hutch/internal/template"
)

// smallBase gives an image cache in which base is Bash and BusyBox. Sending Debian's
// gigabyte to every node would take longer than all the faults together.
func smallBase(t *testing.T) (cache string) {
	cache, root := t.TempDir(), t.TempDir()
	pack := exec.Command("sh", "-ec", `chmod 755 .; mkdir bin; cp /bin/busybox /usr/bin/ld.so bin; cp /bin/bash-static bin/bash
		for applet in sh cat grep head rm sha256sum sleep touch; do ln -s busybox bin/$applet; done; tar -c .`)
	pack.Dir = root
	layer, err := pack.StdoutPipe()
	must(t, err)
	must(t, pack.Start())
	tree, err := image.NewTree(cache, image.DefaultLimits)
	must(t, err)
	defer tree.Close()
	must(t, tree.Apply(layer, image.OCILayer))
	must(t, pack.Wait())
	must(t, tree.Prepare())
	file, err := tree.WriteFile(cache)
	must(t, err)
	recipe := template.Recipes()[template.Base]
	dir := filepath.Join(cache, image.Recipe{Packages: recipe.Packages, Script: recipe.Script}.CacheName())
	must(t, os.Mkdir(dir, 0o700))
	must(t, os.Rename(file.Path, filepath.Join(dir, file.SHA256)))
	return cache
}
