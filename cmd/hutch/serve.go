package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"hutch/internal/datadir"
	"hutch/internal/monitor"
	"hutch/internal/node"
)

const (
	// replyGrace is for the last replies, once the sandboxes are saved.
	replyGrace = time.Second
	// minVolumeMiB leaves room for a journal.
	minVolumeMiB = 16
)

type serveCommand struct {
	Listen      string `default:"127.0.0.1:3773" placeholder:"ADDR" help:"Where to serve; port 0 takes a free one (default: ${default})."`
	URL         string `placeholder:"URL" help:"Where clients reach the server, if through a proxy or by another name than --domain."`
	Domain      string `placeholder:"HOST[:PORT]" help:"Guests' ports are at <port>-<sandbox>.<domain> (default: the host of --url, or localhost and the server's port)."`
	DatabaseURL string `placeholder:"URL" help:"Use this PostgreSQL database instead of SQLite in the data directory."`
	KeepRunning bool   `help:"When stopped, leave sandboxes running for the next server instead of saving them."`
	PoolSize    uint16 `default:"4" help:"Guests kept ready for each template in use."`
	VolumeDir   string `placeholder:"DIR" type:"path" help:"Keep volumes here instead of in the data directory."`

	Limits limitFlags `embed:"" group:"Limits"`

	Templates templateFlags `embed:"" group:"Templates"`
	Network   networkFlags  `embed:"" group:"Network"`

	Cluster    clusterFlags    `embed:"" group:"Cluster"`
	TLS        tlsFlags        `embed:"" group:"TLS"`
	Monitoring monitoringFlags `embed:"" group:"Monitoring"`
}

type limitFlags struct {
	MaxBodyMiB         uint32 `name:"max-body-mib" default:"1" help:"The largest JSON body of an API request."`
	MaxMessageMiB      uint32 `name:"max-message-mib" default:"4" help:"The largest request message to a sandbox."`
	MaxUploadMiB       uint32 `name:"max-upload-mib" default:"1024" help:"The largest uploaded file."`
	MaxSandboxRequests uint32 `default:"1024" help:"The most requests and streams open to one sandbox."`
	MaxSandboxTasks    uint32 `default:"2048" help:"The most processes and threads in one sandbox."`
	VolumeSizeMiB      uint32 `name:"volume-size-mib" default:"10240" help:"The size of a new volume."`
	MemoryReserveMiB   uint32 `name:"memory-reserve-mib" default:"512" help:"Memory that sandboxes must leave to the host."`
	DiskReserveMiB     uint32 `name:"disk-reserve-mib" default:"1024" help:"Disk space that sandboxes must leave to the host."`
}

func (c *serveCommand) Validate() error {
	if l := c.Limits; min(l.MaxBodyMiB, l.MaxMessageMiB, l.MaxUploadMiB, l.MaxSandboxRequests, l.MaxSandboxTasks, l.MemoryReserveMiB, l.DiskReserveMiB) == 0 {
		return errors.New("a limit or a reserve cannot be zero")
	}
	if c.Limits.VolumeSizeMiB < minVolumeMiB {
		return fmt.Errorf("--volume-size-mib must be at least %d", minVolumeMiB)
	}
	return c.Cluster.check(c.DatabaseURL)
}

func (c *serveCommand) Run(ctx context.Context, path datadir.Dir) (err error) {
	// A small heap would be collected for every few megabytes that pass through. This is never touched.
	defer runtime.KeepAlive(make([]byte, 16<<20))
	slog.SetDefault(monitor.NewLogger(os.Stderr, c.Monitoring.LogLevel, c.Monitoring.LogFormat == "json"))
	// Ctrl-C also ends whatever reads the log, which must not end the server.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, restarting := untilRestart(ctx)

	if c.Cluster.Role != roleControl {
		if err := node.CheckHost(); err != nil {
			return err
		}
	}
	dir, err := c.Cluster.openDataDir(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	probes := &probes{}
	stopMetrics, err := c.Monitoring.serveMetrics(probes, fail)
	if err != nil {
		return err
	}
	defer stopMetrics()
	if c.Cluster.Role == roleNode {
		if err = c.serveNode(running, dir, probes, restarting, fail); ctx.Err() == nil {
			err = errors.Join(err, context.Cause(running))
		}
		return err
	}
	if member, err := dir.Membership(); err == nil {
		return fmt.Errorf("%s belongs to the node %q of a cluster: add --role node, or choose another --data-dir", dir.Dir, member.Name)
	}

	front, err := c.listen(ctx, dir)
	if err != nil {
		return err
	}
	defer front.close()
	s, web := &server{flags: c, dir: dir, front: front, address: front.address}, newWebServer()
	defer func() {
		c.KeepRunning = c.KeepRunning || restarting()
		err = errors.Join(err, shutDown(s, web))
	}()
	// A signal waits for this step, since only an open server can save what it adopted.
	if web.Handler, err = s.open(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if err := dir.Publish(s.address); err != nil {
		return err
	}
	tellSystemd()

	front.serve(web, fail)
	probes.ready.Store(s.clustered())
	if err := s.becomeReady(running); err != nil {
		fail(err)
	}
	probes.ready.Store(s.ready.Load())
	<-running.Done()
	probes.stopping.Store(true)
	if ctx.Err() != nil {
		slog.Info("stopping")
		return nil
	}
	return context.Cause(running)
}

// shutDown closes the server's parts before it waits for requests, because a
// stream ends only when its sandbox does.
func shutDown(s *server, web *http.Server) error {
	if s.clustered() {
		s.finishRequests(web)
		s.finishMoves()
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		_ = web.Shutdown(context.Background()) // Close, below, ends whatever this could not.
	}()
	err := s.close()
	select {
	case <-drained:
	case <-time.After(replyGrace):
	}
	return errors.Join(err, web.Close())
}
