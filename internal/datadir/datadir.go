// Package datadir guards a server's data directory and keeps the few files at
// its top: the format version, the lock, the master key, the first API key and
// the server's address. What lies in its subdirectories is left to others.
package datadir

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
)

// format is raised by any change that an older server would misread.
const format = 1

const (
	formatFile    = "format"
	lockFile      = "lock"
	masterKeyFile = "master.key"
	apiKeyFile    = "api.key"
	addressFile   = "address.json"
	auditLogFile  = "audit.log"
)

// The subdirectories.
const (
	Store   = "store"
	Node    = "node"
	Uploads = "uploads"
	ACME    = "acme"
)

// ownNames are all that a server keeps at the top, but for its lock.
var ownNames = []string{formatFile, masterKeyFile, apiKeyFile, addressFile, Store, Node, Uploads}

// Dir is the path of a data directory. Its methods only read, and work beside a
// running server.
type Dir string

// MasterKey returns the key from which all tokens are derived.
func (d Dir) MasterKey() (key [32]byte, err error) {
	text, err := d.read(masterKeyFile)
	if err != nil {
		return key, err
	}
	decoded, err := hex.DecodeString(text)
	if err != nil || len(decoded) != len(key) {
		return key, fmt.Errorf("%s is damaged: restore it from a backup", d.path(masterKeyFile))
	}
	return [32]byte(decoded), nil
}

// APIKey returns the key that KeepAPIKey was last given, or fs.ErrNotExist.
func (d Dir) APIKey() (string, error) {
	return d.read(apiKeyFile)
}

// APIKeyPath names the file that holds APIKey and nothing else.
func (d Dir) APIKeyPath() string {
	return d.path(apiKeyFile)
}

// AuditLogPath names the audit log, unless the operator has put it elsewhere.
func (d Dir) AuditLogPath() string {
	return d.path(auditLogFile)
}

// Owned is a data directory that this process alone may change.
type Owned struct {
	Dir
	lock *os.File
}

// Open makes the directory if need be and takes it for this process, until Close
// or the process's end. It refuses one that is in use or has a newer format.
func Open(path string) (*Owned, error) {
	var key [32]byte
	rand.Read(key[:])
	return openOrMake(path, key)
}

// OpenWithKey is Open for a server that is given its master key. It refuses a
// directory that has another.
func OpenWithKey(path string, key [32]byte) (*Owned, error) {
	o, err := openOrMake(path, key)
	if err != nil {
		return nil, err
	}
	if found, err := o.MasterKey(); err != nil || found != key {
		return nil, errors.Join(cmp.Or(err, fmt.Errorf("%s holds another master key than the one given", o.path(masterKeyFile))), o.Close())
	}
	return o, nil
}

// openOrMake gives a new directory the key.
func openOrMake(path string, key [32]byte) (*Owned, error) {
	o, err := take(path)
	if err != nil {
		return nil, err
	}
	if err := o.checkFormat(key); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

func take(path string) (*Owned, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	o := &Owned{Dir: Dir(path)}
	if err = os.MkdirAll(path, 0o700); err == nil {
		err = o.takeLock()
	}
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w: run this with sudo, or choose another --data-dir", err)
	}
	return o, err
}

// Close lets another process open the directory.
func (o *Owned) Close() error {
	return o.lock.Close()
}

// Subdir returns the path of a directory inside, which it makes private even if
// the data directory itself is not.
func (o *Owned) Subdir(name string) (string, error) {
	return o.path(name), os.MkdirAll(o.path(name), 0o700)
}

// KeepAPIKey stores the one API key that is kept in the clear, for `hutch env`.
func (o *Owned) KeepAPIKey(key string) error {
	return o.write(apiKeyFile, key)
}

func (o *Owned) checkFormat(key [32]byte) error {
	if o.has(restoringFile) {
		return fmt.Errorf("a restore into %s was cut short: run `hutch restore` again", o.Dir)
	}
	text, err := o.read(formatFile)
	if errors.Is(err, fs.ErrNotExist) {
		return o.initialize(key)
	}
	if err != nil {
		return err
	}
	found, err := strconv.Atoi(text)
	if err != nil || found < 1 {
		return fmt.Errorf("%s does not hold a format version", o.path(formatFile))
	}
	if found > format {
		return fmt.Errorf("%s has format %d, and this hutch reads only up to %d: run the newer version that wrote it", o.Dir, found, format)
	}
	return nil
}

// initialize writes the format last, so that a directory that has one but lacks
// its master key is known to be damaged, and never gets a new key by accident.
func (o *Owned) initialize(key [32]byte) error {
	_, err := o.MasterKey()
	if errors.Is(err, fs.ErrNotExist) {
		// The server would overwrite these, or clear them of what it does not know.
		for _, name := range ownNames {
			if o.has(name) {
				return fmt.Errorf("%s is not a data directory of Hutch, yet it holds %q: choose another --data-dir", o.Dir, name)
			}
		}
		err = o.write(masterKeyFile, hex.EncodeToString(key[:]))
	}
	if err != nil {
		return err
	}
	return o.write(formatFile, strconv.Itoa(format))
}

func (d Dir) path(name string) string {
	return filepath.Join(string(d), name)
}

func (d Dir) has(name string) bool {
	_, err := os.Lstat(d.path(name))
	return err == nil
}

func (d Dir) read(name string) (string, error) {
	data, err := os.ReadFile(d.path(name))
	return strings.TrimSpace(string(data)), err
}

// write replaces a file whole, and durably.
func (o *Owned) write(name, line string) error {
	if err := renameio.WriteFile(o.path(name), []byte(line+"\n"), 0o600, renameio.WithTempDir(string(o.Dir))); err != nil {
		return err
	}
	dir, err := os.Open(string(o.Dir))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
