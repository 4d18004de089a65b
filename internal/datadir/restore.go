package datadir

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// restoringFile keeps servers off a directory that a restore has not finished.
const restoringFile = "restoring"

// Restoring is a data directory that is being filled from a backup.
type Restoring struct{ *Owned }

// BeginRestore takes a directory that holds no data of a server, or only what an
// unfinished restore left. No server opens it until Finish or Abandon.
func BeginRestore(path string) (*Restoring, error) {
	o, err := take(path)
	if err != nil {
		return nil, err
	}
	r := &Restoring{o}
	if o.has(restoringFile) {
		err = r.clear()
	}
	for _, name := range ownNames {
		if err == nil && o.has(name) {
			err = fmt.Errorf("%s holds %q, and a restore replaces nothing: move the directory aside, or choose another --data-dir", o.Dir, name)
		}
	}
	if err == nil {
		err = o.write(restoringFile, "")
	}
	if err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return r, nil
}

// KeepKeys stores the keys, and makes all that is in the directory durable.
func (r *Restoring) KeepKeys(master [32]byte, apiKey string) error {
	return errors.Join(
		r.write(masterKeyFile, hex.EncodeToString(master[:])),
		r.KeepAPIKey(apiKey),
		r.write(formatFile, strconv.Itoa(format)),
		unix.Syncfs(int(r.lock.Fd())))
}

// Finish lets servers open the directory.
func (r *Restoring) Finish() error {
	if err := os.Remove(r.path(restoringFile)); err != nil {
		return err
	}
	return unix.Syncfs(int(r.lock.Fd()))
}

// Abandon removes all that was restored.
func (r *Restoring) Abandon() error {
	if err := r.clear(); err != nil {
		return err
	}
	return r.Finish()
}

func (r *Restoring) clear() (err error) {
	for _, name := range ownNames {
		err = errors.Join(err, os.RemoveAll(r.path(name)))
	}
	return err
}
