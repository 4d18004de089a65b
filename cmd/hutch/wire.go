package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"hutch/internal/api"
	"hutch/internal/auth"
	"hutch/internal/blob"
	"hutch/internal/clock"
	"hutch/internal/cluster"
	"hutch/internal/control"
	"hutch/internal/dashboard"
	"hutch/internal/datadir"
	"hutch/internal/gateway"
	"hutch/internal/monitor"
	"hutch/internal/node"
	"hutch/internal/sandbox"
	"hutch/internal/secret"
	"hutch/internal/store"
	"hutch/internal/template"
	"hutch/internal/webhook"
)

// roomInterval is how often a server that started on a full host looks for room.
const roomInterval = time.Second

// server is the parts of `hutch serve`, joined up.
type server struct {
	flags   *serveCommand
	dir     *datadir.Owned
	front   *front
	address datadir.Address

	master   *auth.Master
	store    *store.Store
	teams    *auth.Teams
	policies control.Policies
	node     *node.Node
	control  *control.Control
	// A control instance has these instead of a node.
	bucket   *blob.Bucket
	identity *cluster.Identity

	templates *template.Service
	audit     *monitor.Audit
	webhook   *webhook.Sender

	ready atomic.Bool
	// saved is set once no sandbox needs the node. Until then it must not stop any.
	saved bool
	// closers run last to first.
	closers []func() error
}

// open returns the handler of the one port. Call close even if it fails.
func (s *server) open(ctx context.Context) (http.Handler, error) {
	steps := []func(context.Context) error{s.openStore, s.openAuth, s.openSecrets, s.openMonitoring}
	if s.clustered() {
		steps = append(steps, s.openCluster, s.openControl, s.openTemplates, s.admitNodes)
	} else {
		steps = append(steps, s.openNode, s.openControl, s.openTemplates)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	limits := s.flags.Limits
	rest := api.New(api.Config{
		Control: s.control,
		Master:  s.master,
		Teams:   s.teams,
		Domain:  s.address.Domain,
		MaxBody: int64(limits.MaxBodyMiB) << 20,
		Ready:   s.checkReady,
		Observe: s.observeCall,
	})
	rest.ServeTemplates(s.templates)
	if err := s.serveBackup(rest); err != nil {
		return nil, err
	}
	rest.ServeNetwork(s.policies.Vault, s.policies.Issuer)
	return s.measured(gateway.New(gateway.Config{
		Sandboxes: gateway.Control(s.control),
		Master:    s.master,
		Limits: gateway.Limits{
			MessageBytes: int64(limits.MaxMessageMiB) << 20,
			UploadBytes:  int64(limits.MaxUploadMiB) << 20,
			Requests:     int64(limits.MaxSandboxRequests),
		},
	}).Handler(dashboard.Handler(rest))), nil
}

func (s *server) onClose(closer func() error) {
	s.closers = append(s.closers, closer)
}

func (s *server) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (s *server) openStore(ctx context.Context) error {
	dir, err := s.dir.Subdir(datadir.Store)
	if err != nil {
		return err
	}
	if s.store, err = store.Open(ctx, dir, s.flags.DatabaseURL); err != nil {
		return err
	}
	s.onClose(s.store.Close)
	return nil
}

func (s *server) openAuth(ctx context.Context) error {
	masterKey, err := s.dir.MasterKey()
	if err != nil {
		return err
	}
	s.master, s.teams = auth.NewMaster(masterKey), auth.NewTeams(s.store)
	if key := s.flags.Cluster.apiKey(); s.clustered() && key != "" {
		return errors.Join(s.teams.EnsureKey(ctx, key), s.dir.KeepAPIKey(key))
	}
	kept, err := s.dir.APIKey()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	key, err := s.teams.FirstKey(ctx, kept)
	if err != nil || key == kept {
		return err
	}
	return s.dir.KeepAPIKey(key)
}

func (s *server) openSecrets(context.Context) (err error) {
	s.policies.Vault = secret.NewVault(s.store, s.master.SecretsKey())
	s.policies.Issuer, err = s.flags.Network.issuer(s.address.URL)
	return err
}

func programDir() (string, error) {
	program, err := os.Executable()
	return filepath.Dir(program), err
}

func (c *serveCommand) nodeConfig(data *datadir.Owned) (node.Config, error) {
	programs, err := programDir()
	if err != nil {
		return node.Config{}, err
	}
	dir, err := data.Subdir(datadir.Node)
	return node.Config{
		Dir:           dir,
		ProgramDir:    programs,
		PoolSize:      int(c.PoolSize),
		MaxTasks:      int(c.Limits.MaxSandboxTasks),
		VolumeDir:     c.VolumeDir,
		VolumeBytes:   int64(c.Limits.VolumeSizeMiB) << 20,
		MemoryReserve: int64(c.Limits.MemoryReserveMiB) << 20,
		DiskReserve:   int64(c.Limits.DiskReserveMiB) << 20,
		Network:       c.Network.config(),
	}, err
}

func (s *server) openNode(ctx context.Context) error {
	config, err := s.flags.nodeConfig(s.dir)
	if err != nil {
		return err
	}
	s.node, err = node.Open(ctx, config)
	if err != nil {
		return err
	}
	s.onClose(func() error { return s.node.Close(!s.saved) })
	return nil
}

func (s *server) openControl(ctx context.Context) (err error) {
	config := control.Config{Store: s.store, Policy: s.policies.For, Events: s.events()}
	if s.clustered() {
		config.Dial, config.LostAfter = s.dialNode, s.flags.Cluster.LostAfter
	} else {
		config.Node = s.node
	}
	if s.control, err = control.Open(ctx, config); err != nil {
		return err
	}
	s.onClose(func() error {
		if s.clustered() {
			return s.control.Close(true)
		}
		if count := len(s.control.Running()); count > 0 && !s.flags.KeepRunning {
			slog.Info("saving the running sandboxes for the next start", "count", count)
		}
		if err := s.control.Close(s.flags.KeepRunning); err != nil {
			return fmt.Errorf("sandboxes that could not be saved are left running for the next server: %w", err)
		}
		s.saved = !s.flags.KeepRunning
		return nil
	})
	return nil
}

// becomeReady returns once a create would succeed, and has told the operator so.
func (s *server) becomeReady(ctx context.Context) error {
	err := s.templates.WarmUp(ctx)
	// Deleting sandboxes is how room is made, and nodes join in their own time. Both need the server.
	for last := ""; errors.Is(err, sandbox.ErrHostFull) || err != nil && s.clustered(); err = s.templates.WarmUp(ctx) {
		if err.Error() != last && ctx.Err() == nil {
			slog.Warn("no sandbox can be created until there is room; all else works", "reason", err)
		}
		if last = err.Error(); clock.Sleep(ctx, roomInterval) != nil {
			return nil
		}
	}
	if err == nil {
		err = s.front.await(ctx)
	}
	if err != nil {
		return err
	}
	s.ready.Store(true)
	return printWelcome(s.dir.Dir, s.address)
}

func (s *server) checkReady() error {
	if !s.ready.Load() {
		return errors.New("the server is not ready yet; its log says why")
	}
	return nil
}
