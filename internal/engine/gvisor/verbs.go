package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/sentry/state/checkpointfiles"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/container"
	"gvisor.dev/gvisor/runsc/sandbox"
	"gvisor.dev/gvisor/runsc/specutils"

	"hutch/internal/engine/order"
)

// Each guest has a state directory of its own, so one container id serves all.
const containerID = "guest"

type verb func(*config.Config, order.Order) error

var verbs = map[string]verb{
	order.Start:  start,
	order.Save:   save,
	order.Thaw:   thaw,
	order.Export: export,
}

// obey carries out the order on standard input and gives the exit status.
func obey(do verb) int {
	result := os.NewFile(order.ResultFD, "result")
	log.SetTarget(&log.Writer{Next: io.Discard})
	if err := errors.Join(debug.SetCrashOutput(result, debug.CrashOptions{}), obeyInTurn(do)); err != nil {
		_, _ = fmt.Fprint(result, err)
		return 1
	}
	return 0
}

func obeyInTurn(do verb) error {
	var o order.Order
	if err := json.NewDecoder(os.Stdin).Decode(&o); err != nil {
		return fmt.Errorf("reading the order: %w", err)
	}
	// An order from a server that has since crashed may still be under way.
	dir, err := os.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	conf, err := configure(o)
	if err != nil {
		return err
	}
	return do(conf, o)
}

func start(conf *config.Config, o order.Order) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if specutils.ExePath, err = os.Executable(); err != nil {
		return err
	}
	// The guest inherits this process's standard input.
	if os.Stdin, err = os.Open(os.DevNull); err != nil {
		return err
	}
	spec, err := guestSpec(dir, o)
	if err != nil {
		return err
	}
	if err := os.Mkdir(spec.Root.Path, 0o755); err != nil {
		return err
	}
	args := container.Args{ID: containerID, Spec: spec, BundleDir: dir}
	if o.State != "" && sandbox.HasFSCheckpointManifest(o.State) {
		args.FSRestoreImagePaths = []string{o.State}
	}
	guest, err := container.New(conf, args)
	if err != nil {
		return err
	}
	if o.Memory {
		const loadPagesInBackground = true
		return guest.Restore(conf, o.State, sandbox.DirectIOOff, loadPagesInBackground, nil)
	}
	return guest.Start(conf)
}

func load(conf *config.Config) (*container.Container, error) {
	id := container.FullID{SandboxID: containerID, ContainerID: containerID}
	return container.Load(conf.RootDir, id, container.LoadOpts{Exact: true, SkipCheck: true})
}

func save(conf *config.Config, o order.Order) error {
	guest, err := load(conf)
	if err != nil {
		return err
	}
	if o.Freeze && guest.Status != container.Paused {
		if err := guest.Pause(); err != nil {
			return err
		}
	}
	// Both kinds of state keep their files under the same names.
	files := []string{filepath.Clean(checkpointfiles.FSCheckpointDir) + "=/"}
	if !o.Memory {
		return guest.FSSave(conf, o.State, sandbox.FSSaveOpts{Paths: files})
	}
	// Without Resume, a save that fails takes the guest with it.
	opts := sandbox.CheckpointOpts{Compression: statefile.CompressionLevelNone, Resume: true, ExcludeCommittedZeroPages: true}
	if o.Rebootable {
		opts.SplitFSCheckpointPaths = files
	}
	return guest.Checkpoint(conf, o.State, opts)
}

func thaw(conf *config.Config, _ order.Order) error {
	guest, err := load(conf)
	if err != nil || guest.Status != container.Paused {
		return err
	}
	return guest.Resume()
}

func export(conf *config.Config, _ order.Order) error {
	guest, err := load(conf)
	if err != nil {
		return err
	}
	return guest.TarRootfsUpperLayer(os.Stdout)
}
