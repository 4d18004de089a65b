package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"hutch/internal/blob"
	"hutch/internal/clock"
	"hutch/internal/cluster"
	"hutch/internal/datadir"
	"hutch/internal/gen/nodev1"
	"hutch/internal/node"
)

// A node joins again and again, since a database may have forgotten it.
const joinRetry, joinInterval = time.Second, 30 * time.Second

// serveNode is `hutch serve --role node`. It stops when ctx ends.
func (c *serveCommand) serveNode(ctx context.Context, dir *datadir.Owned, probes *probes, restarting func() bool, fail func(error)) (err error) {
	config, err := c.nodeConfig(dir)
	if err != nil {
		return err
	}
	if config.Bucket, err = c.Cluster.openBucket(); err != nil {
		return err
	}
	config.CacheBytes, config.CPULevel = int64(c.Cluster.CacheMiB)<<20, c.Cluster.CPULevel
	member, err := c.Cluster.membership(ctx, dir, config.Bucket)
	if err != nil {
		return err
	}
	self, err := cluster.NodeIdentity(c.Cluster.key(), member.Installation, member.Name)
	if err != nil {
		return err
	}
	listener, err := cluster.Listen(ctx, c.Cluster.ClusterListen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --cluster-listen", err)
	}
	defer listener.Close()
	n, err := node.Open(ctx, config)
	if err != nil {
		return err
	}
	server := cluster.NewNodeServer(self, n, n.Images(c.Templates.imageConfig()))
	go func() { fail(server.Serve(listener)) }()

	tellSystemd()
	slog.Info("joining the cluster", "node", member.Name, "cpu_level", n.CPULevel())
	// It joins while it drains too, or sandboxes that it adopted might never be moved.
	joining, stopJoining := context.WithCancel(context.WithoutCancel(ctx))
	var joiner sync.WaitGroup
	joiner.Go(func() {
		address := cmp.Or(c.Cluster.Advertise, listener.Addr().String())
		keepJoining(joining, n, config.Bucket, probes, func() (*nodev1.Source, error) { return cluster.Join(joining, self, c.Cluster.Join, address) })
	})
	<-ctx.Done()
	probes.stopping.Store(true)
	if c.KeepRunning = c.KeepRunning || restarting(); !c.KeepRunning {
		slog.Info("moving the running sandboxes to other nodes")
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Cluster.DrainTimeout)
		defer cancel()
		if err = n.Drain(draining); err != nil {
			err = fmt.Errorf("sandboxes are left running for the next server: %w", err)
		}
	}
	stopJoining()
	joiner.Wait()
	return errors.Join(err, server.Close(), n.Close(c.KeepRunning || err != nil))
}

// keepJoining also keeps the base template ready, as a single machine does.
func keepJoining(ctx context.Context, n *node.Node, bucket *blob.Bucket, probes *probes, join func() (*nodev1.Source, error)) {
	var warmed *nodev1.Source
	for lastProblem := ""; ; {
		warm, err := join()
		if err == nil && warm != nil && !proto.Equal(warm, warmed) && !probes.stopping.Load() {
			if _, err = n.Warm(ctx, &nodev1.WarmRequest{Source: warm}); err == nil {
				warmed = warm
			}
		}
		// A full node serves what it has, and must not hold up an upgrade.
		if (err == nil && warmed != nil || err != nil && node.IsNoRoom(err)) && !probes.ready.Load() {
			// A node that cannot save must hold it up, though its cache has the template.
			if writeErr := bucket.Write(ctx, blob.ProbeObject, []byte("ok\n")); writeErr != nil {
				err = writeErr
			} else {
				probes.ready.Store(true)
				slog.Info("the node is ready")
			}
		}
		wait := joinInterval
		if err != nil || warmed == nil {
			wait = joinRetry
		}
		if err != nil && err.Error() != lastProblem && ctx.Err() == nil {
			lastProblem = err.Error()
			slog.Warn("the node has not joined, has no template ready or cannot write to the bucket, and keeps trying", "reason", err)
		}
		if clock.Sleep(ctx, wait) != nil {
			return
		}
	}
}

// membership reads the installation from the bucket only once, so that a node can
// restart while the bucket is away.
func (f clusterFlags) membership(ctx context.Context, dir *datadir.Owned, bucket *blob.Bucket) (datadir.Membership, error) {
	member, err := dir.Membership()
	switch {
	case errors.Is(err, fs.ErrNotExist) && dir.HasStore():
		return member, fmt.Errorf("%s holds another kind of server, whose saved sandboxes a node would drop: choose another --data-dir", dir.Dir)
	case errors.Is(err, fs.ErrNotExist):
		member.Name = cmp.Or(f.NodeName, inventNodeName())
	case err != nil:
		return member, err
	case f.NodeName != "" && f.NodeName != member.Name:
		return member, fmt.Errorf("%s belongs to the node %q, not %q", dir.Dir, member.Name, f.NodeName)
	case member.Bucket == f.Bucket:
		return member, nil
	}
	for waited := false; ; waited = true {
		installation, err := bucket.Read(ctx, blob.InstallationObject)
		if err == nil && member.Installation != "" && member.Installation != string(installation) {
			return member, fmt.Errorf("%s belongs to a cluster with another bucket: choose another --data-dir", dir.Dir)
		} else if err == nil {
			member.Bucket, member.Installation = f.Bucket, string(installation)
			return member, dir.KeepMembership(member)
		}
		if !waited {
			slog.Warn("waiting until a control instance has claimed the bucket", "reason", err)
		}
		if clock.Sleep(ctx, joinRetry) != nil {
			return member, err
		}
	}
}

// inventNodeName keeps apart two machines that have the same host name.
func inventNodeName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	host = strings.Trim(regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(host, "-"), "-")
	return cmp.Or(host, roleNode) + "-" + strings.ToLower(rand.Text()[:5])
}
