package store

import (
	"context"
	"database/sql"
	"strings"
	"time"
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
