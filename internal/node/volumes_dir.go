package node

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"hutch/internal/volume"
)

// volumeDirFile holds the volumeDir of the last start, unless that was the default.
const volumeDirFile = "volume-dir.json"

type volumeDir struct {
	// Path is empty for the default, which goes wherever the data directory does.
	Path string `json:"path"`
	// Store is its name among nodes, and is empty on a single machine.
	Store string `json:"store"`
}

func (c *Config) volumesAt(path string) string { return cmp.Or(path, filepath.Join(c.Dir, "volumes")) }

// adoptVolumeDir refuses a VolumeDir that would put volumes out of reach. It gives
// the name by which other nodes know the directory, if they may.
func (c *Config) adoptVolumeDir() (store string, err error) {
	record := filepath.Join(c.Dir, volumeDirFile)
	var former, now volumeDir
	text, err := os.ReadFile(record)
	if err == nil {
		err = json.Unmarshal(text, &former)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s: %w", record, err)
	}
	if err := c.checkNoneStranded(former, record); err != nil {
		return "", err
	}
	if c.VolumeDir == "" {
		return "", os.RemoveAll(record)
	}
	if now.Path, err = filepath.Abs(c.VolumeDir); err == nil && c.Bucket != nil {
		now.Store, err = volume.NameStore(now.Path)
	}
	if err != nil || now == former {
		return now.Store, err
	}
	if text, err = json.Marshal(now); err != nil {
		return "", err
	}
	return now.Store, renameio.WriteFile(record, text, 0o600, renameio.WithTempDir(c.Dir))
}

func (c *Config) checkNoneStranded(former volumeDir, record string) error {
	from, to := c.volumesAt(former.Path), c.volumesAt(c.VolumeDir)
	if former.Store != "" {
		// The same path may be another file system by now, or none.
		if name, _ := volume.StoreName(to); name == former.Store {
			return nil
		}
		if name, _ := volume.StoreName(from); name == former.Store && !volume.AnyIn(from) {
			return nil
		}
		return fmt.Errorf("this node kept volumes on %s, at %s, and %s is not that storage: mount it and name it with --volume-dir; to do without its volumes on this node, delete %s",
			former.Store, from, to, record)
	}
	fromInfo, _ := os.Stat(from)
	if toInfo, _ := os.Stat(to); !volume.AnyIn(from) || os.SameFile(fromInfo, toInfo) {
		return nil
	}
	remedy := "stop the server with its sandboxes paused and move the .ext4 files to " + to
	if c.Bucket != nil {
		// The records name this node as their home, so moving the files would not do.
		remedy = "first copy out their files and delete them through the API, or move the cluster with hutch backup and hutch restore --volume-dir"
	}
	return fmt.Errorf("%s holds volumes, which this change of --volume-dir would put out of reach: undo it; to make it, %s", from, remedy)
}
