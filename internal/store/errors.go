package store

import (
	"database/sql"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/time/rate"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"hutch/internal/sandbox"
)

var (
	errDuplicate = sandbox.Errorf(sandbox.ErrConflict, "it exists already")
	// errReference means that a row is still referred to, or refers to one that is gone.
	errReference = sandbox.Errorf(sandbox.ErrConflict, "it is in use, or uses something that is gone")
	errDeadlock  = sandbox.Errorf(sandbox.ErrUnavailable, "database: a deadlock with other requests")
)

// outageWarnings keeps an outage from logging a line for each request.
var outageWarnings = rate.Sometimes{Interval: 10 * time.Second}

// classify gives a driver's error its kind.
func classify(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, sql.ErrNoRows) {
		return sandbox.ErrNotFound
	}
	var sqliteCode int
	var postgresCode string
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		sqliteCode = e.Code()
	} else if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		postgresCode = e.Code
	}
	switch {
	case sqliteCode == sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqliteCode == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, postgresCode == "23505":
		return errDuplicate
	case sqliteCode == sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY, postgresCode == "23503":
		return errReference
	case sqliteCode == sqlite3.SQLITE_FULL, postgresCode == "53100":
		return sandbox.Errorf(sandbox.ErrNoSpace, "the database's disk is full")
	case postgresCode == "40P01":
		return errDeadlock
	case namesServer(err):
		outageWarnings.Do(func() { slog.Warn("the database cannot be reached", "error", err) })
		return sandbox.Errorf(sandbox.ErrUnavailable, "the database cannot be reached, and the server's log says why")
	}
	return sandbox.Errorf(sandbox.ErrUnavailable, "database: %w", err)
}

// namesServer finds the errors that quote an address or an account. Anyone who
// sends a key would get to read those.
func namesServer(err error) bool {
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, talking := errors.AsType[*net.OpError](err)
	return connecting || talking
}

// explain rewords err if it is of the given kind.
func explain(err, kind error, format string, args ...any) error {
	if errors.Is(err, kind) {
		return sandbox.Errorf(kind, format, args...)
	}
	return err
}

// found takes exec's results, and gives sandbox.ErrNotFound if no row changed.
func found(changed int64, err error) error {
	if err == nil && changed == 0 {
		return sandbox.ErrNotFound
	}
	return err
}
