package gvisor

import (
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
	"gvisor.dev/gvisor/runsc/specutils"

	"hutch/internal/engine/order"
	"hutch/internal/engine/sentry"
)

// guestDir names the working directory in a way that is short enough for the
// path of a socket, and holds no comma or colon for a flag to split on.
const guestDir = "/proc/self/cwd"

// configure gives runsc's settings for the guest in the working directory.
func configure(o order.Order) (*config.Config, error) {
	args := []string{
		"--root=" + guestDir,
		"--overlay2=root:dir=" + guestDir,
		"--panic-log=" + order.CrashFile,
		"--platform=systrap",
		// The server makes the cgroup, so that it can clean up without runsc's records.
		"--ignore-cgroups",
		"--host-settings=ignore",
		"--allow-suid",
		"--signal-unkillable-policy=linux",
		// Otherwise a connection that a restore has cut reads a clean end of file.
		"--allow-live-tcp-migration=false",
		// A copy's paths on the host are its own.
		"--restore-spec-validation=ignore",
		"--tar-timestamp-resolution=nanoseconds",
	}
	if o.Namespace != "" {
		// The default pins a namespace with a mount that nothing removes.
		args = append(args, "--gofer-network-namespace="+o.Namespace)
	}
	flags := flag.NewFlagSet("runsc", flag.ContinueOnError)
	config.RegisterFlags(flags)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	return config.NewFromFlags(flags)
}

// guestSpec describes a guest whose host files lie in dir.
func guestSpec(dir string, o order.Order) (*specs.Spec, error) {
	limits, err := json.Marshal(o.Limits)
	if err != nil {
		return nil, err
	}
	const openFiles = 1 << 16
	return &specs.Spec{
		Version:  specs.Version,
		Hostname: "sandbox",
		Root:     &specs.Root{Path: filepath.Join(dir, "root")},
		Process: &specs.Process{
			Args:         []string{path.Join(order.ProgramsMount, "hutch-agent")},
			Cwd:          "/",
			Env:          []string{"HOME=/root"},
			Capabilities: specutils.AllCapabilities(),
			Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: openFiles, Hard: openFiles}},
		},
		Mounts: []specs.Mount{
			{Destination: order.ProgramsMount, Type: "bind", Source: o.Programs, Options: []string{"bind", "ro"}},
			{Destination: order.SharedMount, Type: "bind", Source: o.Shared, Options: []string{"rbind", "rslave"}},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"mode=1777", fmt.Sprintf("size=%d", o.Limits.MemoryBytes/2)}},
		},
		Linux: &specs.Linux{
			Namespaces:        []specs.LinuxNamespace{{Type: specs.NetworkNamespace, Path: o.Namespace}},
			RootfsPropagation: "rslave",
		},
		Annotations: map[string]string{
			"dev.gvisor.spec.rootfs.source":  o.Image,
			"dev.gvisor.spec.rootfs.type":    "erofs",
			"dev.gvisor.spec.rootfs.overlay": "dir=" + guestDir,
			"dev.gvisor.spec.rootfs.options": fmt.Sprintf("size=%d", o.Limits.DiskBytes),
			sentry.LimitsAnnotation:          string(limits),
		},
	}, nil
}
