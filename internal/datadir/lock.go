package datadir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"hutch/internal/clock"
)

// The server locks one byte of the lock file for each thing that it vouches
// for. The kernel drops them when it dies, so a crash leaves nothing stale, and
// unlike flock they can be looked at without being taken.
const (
	ownedByte = iota
	addressByte
)

const (
	// startGrace lets `hutch serve & hutch env` work.
	startGrace   = 2 * time.Second
	pollInterval = 10 * time.Millisecond
)

// Address says where clients find a server.
type Address struct {
	URL string `json:"url"`
	// Local is plain HTTP, for programs on the server's machine.
	Local string `json:"local"`
	// Bound is the socket's own address.
	Bound string `json:"bound"`
	// Domain is what follows "<port>-<sandbox>." in the host of a guest's port.
	Domain string `json:"domain"`
}

// Publish tells AwaitServer where this process serves.
func (o *Owned) Publish(address Address) error {
	data, err := json.Marshal(address)
	if err != nil {
		return err
	}
	if err := o.write(addressFile, string(data)); err != nil {
		return err
	}
	return unix.FcntlFlock(o.lock.Fd(), unix.F_OFD_SETLK, byteLock(addressByte))
}

// AwaitServer returns the address of the server that runs on the directory, and
// waits for one that is still starting.
func (d Dir) AwaitServer(ctx context.Context) (Address, error) {
	for began := time.Now(); ; {
		published, err := d.isLocked(addressByte)
		if err != nil {
			return Address{}, err
		}
		if published {
			return d.address()
		}
		owned, err := d.isLocked(ownedByte)
		if err != nil {
			return Address{}, err
		}
		if !owned && time.Since(began) > startGrace {
			return Address{}, fmt.Errorf("no server is running on %s: start one with `hutch serve`, or name its directory with --data-dir", d)
		}
		if err := clock.Sleep(ctx, pollInterval); err != nil {
			return Address{}, err
		}
	}
}

func (d Dir) address() (address Address, err error) {
	text, err := d.read(addressFile)
	if err != nil {
		return address, err
	}
	err = json.Unmarshal([]byte(text), &address)
	return address, err
}

func (o *Owned) takeLock() (err error) {
	o.lock, err = os.OpenFile(o.path(lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	err = unix.FcntlFlock(o.lock.Fd(), unix.F_OFD_SETLK, byteLock(ownedByte))
	if errors.Is(err, unix.EAGAIN) {
		err = fmt.Errorf("%s is in use by another server: stop that one, or choose another --data-dir", o.Dir)
	}
	if err != nil {
		return errors.Join(err, o.Close())
	}
	return nil
}

func (d Dir) isLocked(offset int64) (bool, error) {
	file, err := os.Open(d.path(lockFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case errors.Is(err, fs.ErrPermission):
		return false, fmt.Errorf("only root may read %s: run this with sudo", d)
	case err != nil:
		return false, err
	}
	defer file.Close()
	lock := byteLock(offset)
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, lock)
	return lock.Type != unix.F_UNLCK, err
}

func byteLock(offset int64) *unix.Flock_t {
	return &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
}
