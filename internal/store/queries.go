package store

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"hutch/internal/sandbox"
)

var (
	errDuplicate = sandbox.Errorf(sandbox.ErrConflict, "it exists already")
	// errReference means that a row is still referred to, or refers to one that is gone.
	errReference = sandbox.Errorf(sandbox.ErrConflict, "it is in use, or uses something that is gone")
)

// queries runs statements on the database or in a transaction.
type queries struct {
	conn interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	}
	// patience, unless zero, bounds the wait for a server that may be cut off.
	patience time.Duration
}

func (q queries) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if q.patience == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, q.patience)
}

// reader is a *Store or a transaction's queries.
type reader interface {
	bounded(ctx context.Context) (context.Context, context.CancelFunc)
	rows(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

type scanner interface {
	Scan(dest ...any) error
}

// exec counts the rows that the statement changed.
func (q queries) exec(ctx context.Context, query string, args ...any) (int64, error) {
	ctx, done := q.bounded(ctx)
	defer done()
	result, err := q.conn.ExecContext(ctx, query, portable(args)...)
	if err != nil {
		return 0, classify(err)
	}
	return result.RowsAffected()
}

// row's Scan gives sandbox.ErrNotFound if there is none.
func (q queries) row(ctx context.Context, query string, args ...any) scanner {
	ctx, done := q.bounded(ctx)
	return oneRow{q.conn.QueryRowContext(ctx, query, portable(args)...), done}
}

type oneRow struct {
	row  *sql.Row
	done context.CancelFunc
}

func (r oneRow) Scan(dest ...any) error {
	defer r.done()
	return classify(r.row.Scan(dest...))
}

func (q queries) rows(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return q.conn.QueryContext(ctx, query, portable(args)...)
}

// all scans every row. Its result is never nil.
func all[T any](ctx context.Context, q reader, scan func(scanner) (T, error), query string, args ...any) ([]T, error) {
	ctx, done := q.bounded(ctx)
	defer done()
	rows, err := q.rows(ctx, query, args...)
	if err != nil {
		return nil, classify(err)
	}
	defer rows.Close()
	items := []T{}
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, classify(rows.Err())
}

func scanString(row scanner) (text string, err error) {
	err = row.Scan(&text)
	return text, err
}

// statement is the step that runs one statement.
func statement(query string, args ...any) Step {
	return func(ctx context.Context, tx queries) error {
		_, err := tx.exec(ctx, query, args...)
		return err
	}
}

// portable replaces the bytes that PostgreSQL refuses in text, so that looking up
// a garbled name finds nothing, as it does in SQLite.
func portable(args []any) []any {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
		}
	}
	return args
}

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
	}
	return sandbox.Errorf(sandbox.ErrUnavailable, "database: %w", err)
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
