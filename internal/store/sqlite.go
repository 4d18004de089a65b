package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
)

// openSQLite also gives the path of the write-ahead log.
func openSQLite(path string) (_ *sql.DB, wal string, err error) {
	// SQLite would make the file readable by all, and its log takes the same mode.
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return nil, "", err
		}
	}
	// It keeps the log beside the file that a link leads to.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, "", err
	}
	options := url.Values{
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(30000)", "journal_mode(WAL)", "synchronous(NORMAL)", "foreign_keys(ON)", "wal_autocheckpoint(4000)"},
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String())
	return db, path + "-wal", err
}

func (s *Store) isSQLite() bool { return s.wal != "" }

// A sqliteTx compiles each statement that writes only once, as PostgreSQL's driver
// does by itself. Compiling one, with its triggers, takes longer than running it.
type sqliteTx struct {
	*sql.Tx
	store *Store
}

func (tx sqliteTx) ExecContext(ctx context.Context, query string, args ...any) (_ sql.Result, err error) {
	compiled := tx.store.compiled[query]
	if compiled == nil {
		if compiled, err = tx.store.db.PrepareContext(ctx, query); err != nil {
			return nil, err
		}
		tx.store.compiled[query] = compiled
	}
	return tx.StmtContext(ctx, compiled).ExecContext(ctx, args...)
}
