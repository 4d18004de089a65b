package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"hutch/internal/datadir"
	"hutch/internal/engine"
	"hutch/internal/network"
	"hutch/internal/share"
	"hutch/internal/volume"
)

const (
	// firstStartBytes is the disk space that making the base image takes at its peak.
	firstStartBytes = 3 << 30
	// sandboxBytes is the memory of a sandbox of the base template.
	sandboxBytes = 1 << 30
	// ampleFiles lets one team keep a few connections into and out of each of a thousand sandboxes.
	ampleFiles = 100_000
)

type doctorCommand struct {
	Serve serveCommand `embed:""`
}

func (*doctorCommand) Help() string {
	return "It takes the settings of `hutch serve`, and can run beside a server."
}

// A warning is a finding that does not keep sandboxes from running.
type warning struct{ error }

func (c *doctorCommand) Run(ctx context.Context, dir datadir.Dir) error {
	if os.Geteuid() != 0 && c.Serve.Cluster.Role != roleControl {
		return errors.New("the checks need root, as the server does: run this with sudo")
	}
	scratch, err := os.MkdirTemp("", "hutch-doctor")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	failed := 0
	for _, check := range []struct {
		name string
		run  func() (found string, err error)
	}{
		{"kernel", engine.CheckKernel},
		{"cgroups", func() (string, error) { return engine.CheckCgroups(scratch) }},
		{"network", func() (string, error) { return c.checkNetwork(scratch) }},
		{"memory", c.checkMemory},
		{"files", checkOpenFiles},
		{"disk", func() (string, error) { return c.checkDisk(string(dir)) }},
		{"ports", func() (string, error) { return c.checkPorts(ctx, dir) }},
		{"programs", checkOwnPrograms},
		{"templates", c.checkTemplates},
		{"volumes", func() (string, error) { return checkVolumes(scratch) }},
	} {
		if !c.concerns(check.name) {
			continue
		}
		verdict := "ok"
		found, err := check.run()
		if _, mild := errors.AsType[warning](err); mild {
			verdict, found = "warn", err.Error()
		} else if err != nil {
			verdict, found = "FAIL", err.Error()
			failed++
		}
		fmt.Printf("%-4s  %-9s  %s\n", verdict, check.name, found)
	}
	if failed > 0 {
		return fmt.Errorf("%d of the checks failed", failed)
	}
	return nil
}

// concerns leaves out the checks of what a role of a cluster does not do.
func (c *doctorCommand) concerns(check string) bool {
	switch c.Serve.Cluster.Role {
	case roleControl:
		return check == "files" || check == "ports" || check == "programs"
	case roleNode:
		return check != "ports"
	default:
		return true
	}
}

// checkNetwork makes a link as the server would, in namespaces of its own.
func (c *doctorCommand) checkNetwork(scratch string) (string, error) {
	links, err := network.Open(scratch, c.Serve.Network.config())
	if err != nil {
		return "", err
	}
	if _, err = links.Acquire(); err != nil {
		err = fmt.Errorf("%w: run modprobe veth", err)
	}
	return "links and their nftables rules work", errors.Join(err, links.Close(false))
}

func (c *doctorCommand) checkMemory() (string, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	memory, err := proc.Meminfo()
	if err != nil {
		return "", err
	}
	free, need := *memory.MemAvailableBytes, uint64(c.Serve.Limits.MemoryReserveMiB)<<20+sandboxBytes
	found := humanize.IBytes(free) + " available"
	if free < need {
		return "", warning{fmt.Errorf("%s, and a sandbox with the host's reserve may need %s: add memory, or lower --memory-reserve-mib", found, humanize.IBytes(need))}
	}
	return found, nil
}

func checkOpenFiles() (string, error) {
	found := humanize.Comma(share.Files()) + " may be open"
	if share.Files() < ampleFiles {
		return "", warning{fmt.Errorf("only %s here, and the limits on connections follow from that: raise the server's hard limit to %d, with ulimit -Hn or LimitNOFILE", found, ampleFiles)}
	}
	return found, nil
}

func (c *doctorCommand) checkDisk(dir string) (string, error) {
	disk, err := diskOf(dir)
	if err != nil {
		return "", fmt.Errorf("%s: %w: choose another --data-dir", dir, err)
	}
	free, reserve := disk.Bavail*uint64(disk.Bsize), uint64(c.Serve.Limits.DiskReserveMiB)<<20
	found := fmt.Sprintf("%s free for %s", humanize.IBytes(free), dir)
	switch {
	case disk.Flags&(unix.ST_RDONLY|unix.ST_NOEXEC) != 0:
		return "", fmt.Errorf("%s is on a read-only or noexec mount: remount it with rw,exec, or choose another --data-dir", dir)
	case free <= reserve:
		return "", fmt.Errorf("%s, within the host's reserve of %s: free some, choose another --data-dir, or lower --disk-reserve-mib", found, humanize.IBytes(reserve))
	case disk.Type == unix.TMPFS_MAGIC:
		return "", warning{fmt.Errorf("%s is in memory, so a reboot loses all sandboxes: choose a --data-dir on a disk", dir)}
	case free < reserve+firstStartBytes:
		return "", warning{fmt.Errorf("only %s: free some, or choose another --data-dir", found)}
	}
	return found, nil
}

// diskOf describes the file system on which dir is or would be made.
func diskOf(dir string) (disk unix.Statfs_t, err error) {
	if err = unix.Statfs(dir+"/.", &disk); errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		return diskOf(filepath.Dir(dir))
	}
	return disk, err
}

func (c *doctorCommand) checkPorts(ctx context.Context, dir datadir.Dir) (string, error) {
	wanted, err := c.Serve.listenAddress()
	if err != nil {
		return "", err
	}
	if c.Serve.TLS.Cert != "" {
		if _, err := tls.LoadX509KeyPair(c.Serve.TLS.Cert, c.Serve.TLS.Key); err != nil {
			return "", fmt.Errorf("%w: check --tls-cert and --tls-key", err)
		}
	}
	err = tryListening(c.Serve.Listen, "--listen")
	if errors.Is(err, syscall.EADDRINUSE) {
		if address, err := dir.AwaitServer(ctx); err == nil && strings.HasSuffix(address.Bound, fmt.Sprint(":", wanted.Port)) {
			return "this server runs at " + address.URL, nil
		}
	}
	if metrics := c.Serve.Monitoring.MetricsListen; err == nil && metrics != "" {
		// It may be this server's, if only --listen has changed.
		if err := tryListening(metrics, "--metrics-listen"); err != nil {
			return "", warning{err}
		}
	}
	return c.Serve.Listen + " is free", err
}

func tryListening(address, flag string) error {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w: stop the program that `ss -ltnp` shows there, or choose another address with %s", err, flag)
	} else if err != nil {
		return fmt.Errorf("%w: choose another address with %s", err, flag)
	}
	return listener.Close()
}

func checkOwnPrograms() (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	build, err := engine.BuildKey(filepath.Dir(program))
	return fmt.Sprintf("engine %.12s, in %s", build, filepath.Dir(program)), err
}

func (c *doctorCommand) checkTemplates() (string, error) {
	flags := c.Serve.Templates
	if flags.DebianImage != "" {
		return "made from " + flags.DebianImage, nil
	}
	path, err := exec.LookPath("mmdebstrap")
	if err == nil {
		return "made with " + path, nil
	}
	err = errors.New("making the built-in templates needs mmdebstrap: run apt install mmdebstrap, or set --debian-image=debian:13")
	if made, _ := filepath.Glob(filepath.Join(flags.Cache.ImageCache, "*", "*")); len(made) > 0 {
		return "", warning{err}
	}
	return "", err
}

func checkVolumes(scratch string) (string, error) {
	if err := volume.CheckHost(scratch); err != nil {
		return "", warning{err}
	}
	return "loop devices and mke2fs are there", nil
}
