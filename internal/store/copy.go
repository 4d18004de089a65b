package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// rowsAtOnce is how many rows one statement of a copy inserts.
const rowsAtOnce = 32

// ErrNotEmpty refuses a database that a server has used.
var ErrNotEmpty = errors.New("the database holds a server's data already, and a restore replaces nothing: name an empty one")

// table has the names of a table and its columns, and says which of those are
// booleans, which SQLite gives as numbers.
type table struct {
	name     string
	columns  []string
	booleans []bool
}

// CheckEmpty gives ErrNotEmpty unless the store is as Open made it.
func (q queries) CheckEmpty(ctx context.Context) error {
	var used bool
	if err := q.row(ctx, `SELECT EXISTS (SELECT 1 FROM teams)`).Scan(&used); err != nil || !used {
		return err
	}
	return ErrNotEmpty
}

// CopyTo gives an empty store all records as they are at one moment, or none. One
// of the two stores must be SQLite. Each stays an installation of its own.
func (s *Store) CopyTo(ctx context.Context, to *Store) error {
	// A server's own file may have tables that other tools have added.
	described := to
	if !to.isSQLite() {
		described = s
	}
	tables, err := described.tables(ctx)
	if err != nil {
		return err
	}
	// These take as long as they take, so they do without the stores' patience.
	source, err := s.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return classify(err)
	}
	defer source.Rollback() //nolint:errcheck // It has changed nothing.
	target, err := to.db.BeginTx(ctx, nil)
	if err != nil {
		return classify(err)
	}
	defer target.Rollback() //nolint:errcheck // It fails only after Commit, or with the error being returned.
	if err := (queries{conn: target}).CheckEmpty(ctx); err != nil {
		return err
	}
	for _, t := range tables {
		if err := t.copy(ctx, source, target); err != nil {
			return fmt.Errorf("copy the table %s: %w", t.name, err)
		}
	}
	if err := target.Commit(); err != nil {
		return classify(err)
	}
	return to.Sync()
}

// tables lists them as they were made, which is after those that they refer to.
// The counts are left to the triggers of the copy.
func (s *Store) tables(ctx context.Context) (tables []table, err error) {
	_, err = all(ctx, s, func(row scanner) (name string, err error) {
		var column string
		var boolean bool
		err = row.Scan(&name, &column, &boolean)
		if len(tables) == 0 || tables[len(tables)-1].name != name {
			tables = append(tables, table{name: name})
		}
		last := &tables[len(tables)-1]
		last.columns, last.booleans = append(last.columns, `"`+column+`"`), append(last.booleans, boolean)
		return name, err
	}, `SELECT t.name, c.name, c.type = 'BOOLEAN' FROM sqlite_schema t, pragma_table_info(t.name) c
		WHERE t.type = 'table' AND t.name NOT IN ('installation', 'goose_db_version', 'sqlite_sequence', 'sandbox_counts') ORDER BY t.rowid, c.cid`)
	return tables, err
}

func (t table) copy(ctx context.Context, source, target *sql.Tx) error {
	rows, err := source.QueryContext(ctx, `SELECT `+strings.Join(t.columns, ", ")+` FROM `+t.name) //nolint:gosec // The names are the schema's.
	if err != nil {
		return err
	}
	defer rows.Close()
	var batch []any
	for rows.Next() {
		values, places := make([]any, len(t.columns)), make([]any, len(t.columns))
		for i := range values {
			places[i] = &values[i]
		}
		if err := rows.Scan(places...); err != nil {
			return err
		}
		for i, value := range values {
			if number, ok := value.(int64); ok && t.booleans[i] {
				values[i] = number != 0
			} else if bytes, ok := value.([]byte); ok && bytes == nil {
				values[i] = []byte{} // It is empty, and would be stored as NULL.
			}
		}
		if batch = append(batch, values...); len(batch) == rowsAtOnce*len(values) {
			if err := t.insert(ctx, target, batch); err != nil {
				return err
			}
			batch = nil
		}
	}
	if err := rows.Err(); err != nil || len(batch) == 0 {
		return err
	}
	return t.insert(ctx, target, batch)
}

func (t table) insert(ctx context.Context, target *sql.Tx, values []any) error {
	var marks, rows []string
	for i := range values {
		marks = append(marks, fmt.Sprint("$", i+1))
	}
	for row := range slices.Chunk(marks, len(t.columns)) {
		rows = append(rows, "("+strings.Join(row, ", ")+")")
	}
	_, err := target.ExecContext(ctx, `INSERT INTO `+t.name+` (`+strings.Join(t.columns, ", ")+`) VALUES `+strings.Join(rows, ", "), portable(values)...) //nolint:gosec // As above.
	return err
}
