package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"strings"

	"hutch/internal/blob"
	"hutch/internal/cluster"
	"hutch/internal/control"
	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/template"
)

func (s *server) clustered() bool { return s.flags.Cluster.Role == roleControl }

// openCluster takes the place of openNode in a control instance.
func (s *server) openCluster(ctx context.Context) (err error) {
	if s.bucket, err = s.flags.Cluster.openBucket(); err != nil {
		return err
	}
	installation, err := s.claimBucket(ctx)
	if err != nil {
		return err
	}
	s.identity, err = cluster.ControlIdentity(s.flags.Cluster.key(), installation)
	return err
}

// claimBucket refuses a bucket that holds what is not this database's, since that
// would be collected, and a master key that other instances do not have.
func (s *server) claimBucket(ctx context.Context) (installation string, err error) {
	database, err := s.store.Installation(ctx)
	if err != nil {
		return "", err
	}
	installation = s.master.BucketClaim(database)
	found, err := s.bucket.Read(ctx, blob.InstallationObject)
	if errors.Is(err, fs.ErrNotExist) {
		objects, listErr := s.bucket.List(ctx, "")
		if listErr != nil {
			return "", listErr
		}
		if len(objects) == 0 {
			return installation, s.bucket.Write(ctx, blob.InstallationObject, []byte(installation))
		}
		// Another instance may have claimed it meanwhile.
		found, err = s.bucket.Read(ctx, blob.InstallationObject)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", errors.New("the bucket holds objects that no installation has claimed, which Hutch might delete: give --bucket an empty prefix")
	case err != nil || string(found) == installation:
		return installation, err
	case strings.HasPrefix(string(found), "database "+database+"\n"):
		return "", errors.New("--master-key is not the one that this installation was started with")
	default:
		return "", errors.New("the bucket belongs to another database: name that database, or give --bucket another prefix")
	}
}

func (s *server) dialNode(id, address string) control.Node {
	return cluster.NewClient(s.identity, id, address)
}

// admitNodes lets nodes join, from now until the server closes.
func (s *server) admitNodes(ctx context.Context) error {
	listener, err := cluster.Listen(ctx, s.flags.Cluster.ClusterListen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --cluster-listen", err)
	}
	joins := cluster.NewControlServer(s.identity, s.join)
	s.onClose(joins.Close)
	go func() {
		if err := joins.Serve(listener); err != nil {
			slog.Error("nodes can no longer join at this instance", "error", err)
		}
	}()
	return nil
}

func (s *server) join(ctx context.Context, id, address string) (*nodev1.Source, error) {
	if err := s.control.Join(ctx, id, address); err != nil {
		return nil, err
	}
	_, base, err := s.store.Resolve(ctx, "", sandbox.Ref{Name: template.Base})
	if errors.Is(err, sandbox.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return control.SourceOf(base), nil
}

// finishMoves saves the sandboxes of nodes that were stopped together with control.
func (s *server) finishMoves() {
	if s.control == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), s.flags.Cluster.DrainTimeout)
	defer cancel()
	s.control.AwaitLeavers(ctx)
}

// finishRequests lets what is open end by itself, since a control instance stops
// without its sandboxes.
func (s *server) finishRequests(web *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), s.flags.Cluster.StopGrace)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		slog.Warn("cutting the requests that are still open", "after", s.flags.Cluster.StopGrace.String())
		_ = web.Close()
	}
}
