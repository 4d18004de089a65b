package blob

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrDamaged marks a state whose bytes are not the ones that were saved.
var ErrDamaged = errors.New("the saved state is damaged")

const (
	manifestName   = "manifest.json"
	manifestFormat = 1
)

// Base is what a guest runs on, and so what its checkpoints need.
type Base struct {
	// Image and Runtime are keys of blobs.
	Image   string `json:"image"`
	Runtime string `json:"runtime"`

	CPUs      int32 `json:"cpus"`
	MemoryMiB int32 `json:"memory_mib"`
	DiskMiB   int32 `json:"disk_mib"`
	// CPULevel names the instructions that the guest may use. Empty means its host's.
	CPULevel string `json:"cpu_level,omitempty"`
}

// State is a checkpoint's manifest. It is stored, so it only ever gains fields.
type State struct {
	Format int `json:"format"`
	Base
	// Memory says that the checkpoint holds memory as well as files.
	Memory bool `json:"memory"`
	// MemoryBytes is about what a restore will take.
	MemoryBytes int64 `json:"memory_bytes"`
	// DiskBytes is what it will write to the disk, if the engine said.
	DiskBytes int64  `json:"disk_bytes,omitempty"`
	Files     []File `json:"files"`

	// Dir is where the files lie on this machine.
	Dir string `json:"-"`
}

// Size is the bytes that the state's files hold.
func (s *State) Size() (size int64) {
	for _, file := range s.Files {
		size += file.Size
	}
	return size
}

// sealed is a manifest on disk, with the checksum of its own bytes.
type sealed struct {
	State  json.RawMessage `json:"state"`
	CRC32C uint32          `json:"crc32c"`
}

// AddState stores the checkpoint that save writes, as state describes it by then. ctx
// bounds only its upload.
func (s *Store) AddState(ctx context.Context, shelf Shelf, key string, state *State, save func(dir string) error) error {
	return s.AddDir(shelf, key, func(dir string) (err error) {
		if err := flushingEarly(dir, func() error { return save(dir) }); err != nil {
			return err
		}
		state.Format = manifestFormat
		if state.Files, err = describeFiles(dir); err != nil {
			return err
		}
		if state.Dir = dir; s.bucket != nil && shelf == States {
			if err := s.shareState(ctx, key, state); err != nil {
				return err
			}
		}
		return writeManifest(dir, *state)
	})
}

// LinkTo makes a new directory that ReadState takes for a state of only these
// files. They outlive the state there, and take no more room while it lasts.
func (s *State) LinkTo(dir string, files []File) error {
	err := os.Mkdir(dir, 0o700)
	for _, file := range files {
		err = errors.Join(err, os.Link(filepath.Join(s.Dir, file.Name), filepath.Join(dir, file.Name)))
	}
	if err != nil {
		return err
	}
	return writeManifest(dir, State{Format: s.Format, Files: files})
}

func writeManifest(dir string, state State) error {
	manifest, err := seal(state)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, manifestName), manifest, 0o600)
}

func seal(state State) ([]byte, error) {
	body, err := json.Marshal(state)
	if err != nil {
		return nil, err
	}
	return json.Marshal(sealed{State: body, CRC32C: crc32.Checksum(body, castagnoli)})
}

// State reads a manifest. Its error may wrap fs.ErrNotExist or ErrDamaged.
func (s *Store) State(shelf Shelf, key string) (*State, error) {
	dir, err := s.Path(shelf, key)
	if err != nil {
		return nil, err
	}
	return ReadState(dir)
}

// ReadState is Store.State for a directory.
func ReadState(dir string) (*State, error) {
	manifest, err := os.ReadFile(filepath.Join(dir, manifestName))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(dir); err != nil {
			return nil, err // It was removed meanwhile.
		}
		return nil, fmt.Errorf("%w: its manifest is missing", ErrDamaged)
	} else if err != nil {
		return nil, err
	}
	state, err := parseManifest(manifest)
	if err != nil {
		return nil, err
	}
	state.Dir = dir
	return state, nil
}

func parseManifest(manifest []byte) (*State, error) {
	var outer sealed
	var state State
	if json.Unmarshal(manifest, &outer) != nil || crc32.Checksum(outer.State, castagnoli) != outer.CRC32C ||
		json.Unmarshal(outer.State, &state) != nil {
		return nil, fmt.Errorf("%w: its manifest does not match its checksum", ErrDamaged)
	}
	if state.Format > manifestFormat {
		return nil, fmt.Errorf("the saved state has format %d, from a newer version of Hutch", state.Format)
	}
	return &state, nil
}
