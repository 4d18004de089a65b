package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hutch/internal/blob"
)

func TestVolumeDirStrandsNoVolume(t *testing.T) {
	// In a script, +DIR puts a volume there, OLD>NEW renames, and any other step starts
	// the node with that directory, which must fail after a !. The default is "volumes".
	for _, c := range []struct{ kinds, script string }{
		{"machine cluster", "volumes a b volumes"},
		{"machine cluster", "+volumes !a volumes"},
		{"machine cluster", "a +a !b !volumes a"},
		{"machine cluster", "a +a a>b b"},
		{"machine", "+volumes volumes>a a"},
		{"cluster", "a +a a>unmounted !a !volumes unmounted>a a"},
		{"cluster", "a +a !b volume-dir.json>deleted b"},
	} {
		for kind := range strings.FieldsSeq(c.kinds) {
			t.Run(kind+"/"+c.script, func(t *testing.T) {
				config := Config{Dir: t.TempDir()}
				if kind == "cluster" {
					config.Bucket = &blob.Bucket{}
				}
				for step := range strings.FieldsSeq(c.script) {
					name, refused := strings.CutPrefix(step, "!")
					if err := config.play(name); (err != nil) != refused {
						t.Fatalf("%s gives %v", step, err)
					}
				}
			})
		}
	}
}

func (c Config) play(step string) error {
	at := func(name string) string { return filepath.Join(c.Dir, name) }
	if from, to, ok := strings.Cut(step, ">"); ok {
		return os.Rename(at(from), at(to))
	}
	if dir, ok := strings.CutPrefix(step, "+"); ok {
		_ = os.Mkdir(at(dir), 0o700)
		return os.WriteFile(at(dir+"/v.ext4"), nil, 0o600)
	}
	if step != "volumes" {
		c.VolumeDir = at(step)
	}
	_, err := c.adoptVolumeDir()
	return err
}
