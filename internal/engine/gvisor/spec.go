package gvisor

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/fd"
	"gvisor.dev/gvisor/pkg/sentry/hostmm"
	"gvisor.dev/gvisor/runsc/boot"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
	"gvisor.dev/gvisor/runsc/specutils"

	"hutch/internal/engine/order"
)

const containerID = "guest"

// settings gives gVisor's defaults, with the changes that runsc would take as flags.
func settings() (*config.Config, error) {
	flags := flag.NewFlagSet("runsc", flag.ContinueOnError)
	config.RegisterFlags(flags)
	err := flags.Parse([]string{
		"--root=/",
		"--overlay2=none",
		"--platform=systrap",
		// It would patch code in a shared mapping too, and so change the user's file.
		"--systrap-disable-syscall-patching",
		// Otherwise a transfer over the guest's loopback spends most of its time waiting for an ACK.
		"--tcp-delayed-ack=disabled",
		// Until a spinner allows it.
		"--systrap-disable-fast-path",
		"--allow-suid",
		"--signal-unkillable-policy=linux",
		// Otherwise a connection that a restore has cut reads a clean end of file.
		"--allow-live-tcp-migration=false",
		"--restore-spec-validation=ignore",
		"--tar-timestamp-resolution=nanoseconds",
	})
	if err != nil {
		return nil, err
	}
	conf, err := config.NewFromFlags(flags)
	if err != nil {
		return nil, err
	}
	// The same filter is installed all the same: see systemCallFilter.
	conf.DisableSeccomp = true
	return conf, nil
}

func guestSpec(limits order.Limits, cpu order.CPU) *specs.Spec {
	const openFiles = 1 << 16
	annotations := map[string]string{}
	if len(cpu.Features) > 0 {
		annotations[specutils.AnnotationCPUFeatures] = strings.Join(cpu.Features, ",")
	}
	// With more, a third of the agent's system calls would go to threads waking each
	// other. Lowering it once the agent runs would cost 400 KiB.
	const oneThread = "GOMAXPROCS=1"
	return &specs.Spec{
		Version:  specs.Version,
		Hostname: "sandbox",
		Root:     &specs.Root{Path: "/"},
		Process: &specs.Process{
			Args:         []string{path.Join(order.ProgramsMount, "hutch-agent")},
			Cwd:          "/",
			Env:          []string{"HOME=/root", oneThread},
			Capabilities: specutils.AllCapabilities(),
			Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Soft: openFiles, Hard: openFiles}},
		},
		Mounts: []specs.Mount{
			{Destination: order.ProgramsMount, Type: "erofs", Source: "/programs", Options: []string{"ro"}},
			{Destination: "/dev/shm", Type: "tmpfs", Source: "shm", Options: []string{"mode=1777", fmt.Sprintf("size=%d", limits.MemoryBytes/2)}},
		},
		Linux:       &specs.Linux{},
		Annotations: annotations,
	}
}

// bootArgs reads the host's /proc and /sys, and so comes before confine.
func bootArgs(o order.Order, granted files) (boot.Args, error) {
	conf, err := settings()
	if err != nil {
		return boot.Args{}, err
	}
	if err := emptyStdin(); err != nil {
		return boot.Args{}, err
	}
	// gVisor closes what it is given, and wants a control socket even if nobody calls.
	stdin, stdinErr := unix.Dup(unix.Stdin)
	stdout, stdoutErr := unix.Dup(unix.Stdout)
	stderr, stderrErr := unix.Dup(unix.Stdout)
	unused, socketErr := unix.Dup(order.ListenerFD)
	ownFiles, procErr := openOwnFiles()
	// A host without huge pages has neither setting.
	shmem, _ := hostmm.ReadTransparentHugepageEnum("shmem_enabled")
	defrag, _ := hostmm.ReadTransparentHugepageEnum("defrag")
	return boot.Args{
		ID:                containerID,
		Conf:              conf,
		Spec:              guestSpec(o.Limits, o.CPU),
		ControllerFD:      unused,
		ProcSelfFD:        ownFiles,
		StdioFDs:          []int{stdin, stdout, stderr},
		GoferFDs:          []int{granted.takeFD(order.ImageFile), granted.takeFD(order.ProgramsFile)},
		GoferFilestoreFDs: []int{granted.takeFD(order.DiskFile)},
		GoferMountConfs: []specutils.GoferMountConf{
			{Lower: specutils.Erofs, Upper: specutils.AnonOverlay, Size: strconv.FormatInt(o.Limits.DiskBytes, 10)},
			{Lower: specutils.Erofs, Upper: specutils.NoOverlay},
		},
		// A program that sees one CPU may drop its locks, and a quota does not keep its threads apart.
		NumCPU:       min(max(o.Limits.CPUs, 2), runtime.NumCPU()),
		CPUQuota:     -1,
		TotalMem:     uint64(o.Limits.MemoryBytes),
		TotalHostMem: uint64(o.Limits.MemoryBytes),
		HostTHP:      boot.HostTHP{ShmemEnabled: shmem, Defrag: defrag},

		Device: fd.New(-1), PinRingFD: -1, CPUDMALatencyFD: -1, DevGoferFD: -1, ExecFD: -1, PodInitConfigFD: -1, RootfsUpperTarFD: -1,
	}, errors.Join(stdinErr, stdoutErr, stderrErr, socketErr, procErr)
}

func networkArgs(link order.Link, socket *os.File, restore bool) *sentryapi.CreateLinksAndRoutesArgs {
	address := func(p netip.Prefix) sentryapi.IPWithPrefix {
		return sentryapi.IPWithPrefix{Address: p.Addr().AsSlice(), PrefixLen: p.Bits()}
	}
	route := func(p netip.Prefix) sentryapi.Route {
		return sentryapi.Route{Destination: net.IPNet{IP: p.Masked().Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}}
	}
	loopback4, loopback6 := netip.MustParsePrefix("127.0.0.1/8"), netip.MustParsePrefix("::1/128")
	outside := route(netip.MustParsePrefix("0.0.0.0/0"))
	outside.Gateway = link.Gateway.AsSlice()
	args := &sentryapi.CreateLinksAndRoutesArgs{
		LoopbackLinks: []sentryapi.LoopbackLink{{
			Name:      "lo",
			Addresses: []sentryapi.IPWithPrefix{address(loopback4), address(loopback6)},
			Routes:    []sentryapi.Route{route(loopback4), route(loopback6)},
		}},
		FDBasedLinks: []sentryapi.FDBasedLink{{
			Name:              "eth0",
			MTU:               link.MTU,
			LinkAddress:       link.MAC,
			Addresses:         []sentryapi.IPWithPrefix{address(link.Address)},
			Routes:            []sentryapi.Route{route(link.Address)},
			Neighbors:         []sentryapi.Neighbor{{IP: link.Gateway.AsSlice(), HardwareAddr: link.GatewayMAC}},
			GSOMaxSize:        1 << 16,
			RXChecksumOffload: true,
			// With no queue and one processor, a packet changes threads the least.
			QDisc:                config.QDiscNone,
			NumChannels:          1,
			ProcessorsPerChannel: 1,
		}},
		Defaultv4Gateway: sentryapi.DefaultRoute{Name: "eth0", Route: outside},
		IsRestore:        restore,
	}
	args.Files = []*os.File{socket}
	return args
}
