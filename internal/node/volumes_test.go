package node

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestVolumeDirStrandsNoVolume(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	former := filepath.Join(dir, "volumes")
	if err := (&Config{Dir: dir, VolumeDir: other}).checkNoneStranded(); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Mkdir(former, 0o700), os.WriteFile(filepath.Join(former, "v.ext4"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for volumeDir, refused := range map[string]bool{"": false, former: false, other: true} {
		if err := (&Config{Dir: dir, VolumeDir: volumeDir}).checkNoneStranded(); (err != nil) != refused {
			t.Errorf("%q gives %v", volumeDir, err)
		}
	}
}
