// Package store keeps Hutch's records in SQLite or PostgreSQL. Each query is
// written once, in the SQL that both accept. What the records mean is left to
// the callers.
//
// Every write outlives a crash of the process. Every write but those of Apply
// also outlives a loss of power when it returns; those do after the next Sync.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"hutch/internal/sandbox"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	maxConnections  = 16
	deadlockRetries = 3
)

// Store is safe for concurrent use. Its embedded queries are for reading.
type Store struct {
	queries
	db *sql.DB

	// wal is the path of SQLite's write-ahead log, and empty with PostgreSQL.
	wal string
	// writer queues SQLite's writers, which it would otherwise make poll.
	writer sync.Mutex
	// compiled is under writer.
	compiled map[string]*sql.Stmt
}

// Open opens the PostgreSQL database at databaseURL or, if that is empty, the
// SQLite file in the data directory, and brings its schema up to date.
func Open(ctx context.Context, dir, databaseURL string) (*Store, error) {
	s, err := open(ctx, dir, databaseURL)
	if err != nil {
		return nil, err
	}
	if err := s.pair(ctx, dir); err != nil {
		return nil, errors.Join(fmt.Errorf("open the database: %w", err), s.db.Close())
	}
	return s, nil
}

// OpenCopy is Open for the SQLite file of a backup, which is no installation yet.
func OpenCopy(ctx context.Context, dir string) (*Store, error) { return open(ctx, dir, "") }

func open(ctx context.Context, dir, databaseURL string) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{compiled: map[string]*sql.Stmt{}}
	if databaseURL == "" {
		s.db, s.wal, err = openSQLite(filepath.Join(dir, "hutch.db"))
	} else {
		s.db, err = openPostgres(databaseURL)
		s.patience = postgresPatience
	}
	if err != nil {
		return nil, fmt.Errorf("open the database: %w", err)
	}
	s.db.SetMaxOpenConns(maxConnections)
	s.db.SetMaxIdleConns(maxConnections)
	s.conn = s.db
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open the database: %w", err), s.db.Close())
	}
	return s, nil
}

func (s *Store) migrate(ctx context.Context) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	// Triggers cannot be written for both, so a migration may have a file for each.
	dialect, foreign, options := goose.DialectSQLite3, "*.postgres.sql", []goose.ProviderOption(nil)
	if !s.isSQLite() {
		locker, err := lock.NewPostgresSessionLocker()
		if err != nil {
			return err
		}
		dialect, foreign, options = goose.DialectPostgres, "*.sqlite.sql", append(options, goose.WithSessionLocker(locker))
	}
	excluded, err := fs.Glob(files, foreign)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, s.db, files, append(options, goose.WithExcludeNames(excluded))...)
	if err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > known {
		return fmt.Errorf("its schema has version %d, and this server knows only up to %d: use a newer Hutch", current, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// pair ties the data directory to this database. With another, nothing would
// refer to the directory's saved states, and they would all be collected.
func (s *Store) pair(ctx context.Context, dir string) error {
	if _, err := s.exec(ctx, `INSERT INTO installation VALUES (1, $1) ON CONFLICT DO NOTHING`, sandbox.NewID()); err != nil {
		return err
	}
	id, err := s.Installation(ctx)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "database-id")
	paired, err := os.ReadFile(path) //nolint:gosec // The operator names the directory.
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(paired) == 0 {
		return os.WriteFile(path, []byte(id+"\n"), 0o600)
	}
	if err == nil && strings.TrimSpace(string(paired)) != id {
		return fmt.Errorf("the data directory %s belongs to another database: name that database, or use a new directory", dir)
	}
	return err
}

// Installation gives an id that no other database has.
func (s *Store) Installation(ctx context.Context) (string, error) {
	return scanString(s.row(ctx, `SELECT id FROM installation`))
}

// Close releases the database.
func (s *Store) Close() error { return s.db.Close() }

// Ping fails if the database cannot be reached.
func (s *Store) Ping(ctx context.Context) error {
	ctx, done := s.bounded(ctx)
	defer done()
	return classify(s.db.PingContext(ctx))
}

// A Step is one part of a transaction. It is run again if that ends in a deadlock.
type Step func(context.Context, queries) error

// Apply makes all the steps or none, without waiting for the disk. A nil step
// does nothing.
func (s *Store) Apply(ctx context.Context, steps ...Step) error {
	if s.isSQLite() {
		s.writer.Lock()
		defer s.writer.Unlock()
	}
	for retries := 0; ; retries++ {
		if err := s.attempt(ctx, steps); !errors.Is(err, errDeadlock) || retries == deadlockRetries {
			return err
		}
	}
}

func (s *Store) attempt(ctx context.Context, steps []Step) error {
	limited, done := s.bounded(ctx)
	defer done()
	// Steps lock a row and then count on seeing all that was committed before.
	tx, err := s.db.BeginTx(limited, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return classify(err)
	}
	defer tx.Rollback() //nolint:errcheck // It fails only after Commit, or with the error being returned.
	inTx := queries{tx, s.patience}
	if s.isSQLite() {
		inTx.conn = sqliteTx{tx, s}
	}
	for _, step := range steps {
		if step == nil {
			continue
		}
		if err := step(ctx, inTx); err != nil {
			return err
		}
	}
	return classify(tx.Commit())
}

// Sync returns once all that was written so far would outlive a loss of power.
//
// With SQLite that means flushing the log, which SQLite itself flushes before it
// reuses it. Doing so here, not in a commit, keeps no other writer waiting.
// PostgreSQL flushes at every commit, since it can fail apart from the nodes.
func (s *Store) Sync() error {
	if !s.isSQLite() {
		return nil
	}
	wal, err := os.Open(s.wal)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The last connection to close flushed the log into the database.
	}
	if err != nil {
		return err
	}
	return errors.Join(wal.Sync(), wal.Close())
}

// write runs a durable transaction.
func (s *Store) write(ctx context.Context, run func(tx queries) error) error {
	if err := s.Apply(ctx, func(_ context.Context, tx queries) error { return run(tx) }); err != nil {
		return err
	}
	return s.Sync()
}

// exec runs one durable statement and counts the rows that it changed.
func (s *Store) exec(ctx context.Context, query string, args ...any) (changed int64, err error) {
	err = s.write(ctx, func(tx queries) error {
		changed, err = tx.exec(ctx, query, args...)
		return err
	})
	return changed, err
}
