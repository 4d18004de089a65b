package volume

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// handoverWait is how long an image may stay locked by a loop device that is on its way out.
const handoverWait = 15 * time.Second

var errElsewhere = errors.New("another node has it open")

// openLoop gives the loop device of an image, which it sets up if there is none.
// Its file lies in dir.
func openLoop(dir, imagePath string) (*os.File, error) {
	image, err := os.OpenFile(imagePath, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	for deadline := time.Now().Add(handoverWait); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		// The device keeps this open file, and with it the lock.
		switch err := unix.Flock(int(image.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
		case err == nil:
			return newLoop(dir, image)
		case !errors.Is(err, unix.EWOULDBLOCK):
			return nil, err
		}
		if loop, err := findLoop(dir, image); loop != nil || err != nil {
			return loop, err
		}
	}
	return nil, errElsewhere
}

func newLoop(dir string, image *os.File) (*os.File, error) {
	control, err := openLoopControl(dir)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Size: 4096}
	// Without direct I/O, every page would be cached twice.
	config.Info.Flags = unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, err
		}
		loop, err := openDevice(dir, fmt.Sprint("loop", number))
		if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(loop.Fd()), &config); err == nil {
			return loop, nil
		}
		loop.Close()
		// Anyone may take a free device first.
		if !errors.Is(err, unix.EBUSY) {
			return nil, fmt.Errorf("setting up a loop device: %w", err)
		}
	}
}

// findLoop gives nil if no device of this machine has the image.
func findLoop(dir string, image *os.File) (*os.File, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(image.Fd()), &stat); err != nil {
		return nil, err
	}
	backings, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, backing := range backings {
		// The rest of the path may be as another mount namespace saw it.
		if path, _ := os.ReadFile(backing); filepath.Base(strings.TrimSpace(string(path))) != filepath.Base(image.Name()) {
			continue
		}
		loop, err := openDevice(dir, strings.Split(backing, "/")[3])
		if err != nil {
			continue
		}
		if info, err := unix.IoctlLoopGetStatus64(int(loop.Fd())); err == nil && info.Device == stat.Dev && info.Inode == stat.Ino {
			return loop, nil
		}
		loop.Close()
	}
	return nil, nil
}

// openLoopControl goes by the device's fixed number. Where loop is a module,
// /sys does not list the device until this has made the kernel load it.
func openLoopControl(dir string) (*os.File, error) {
	control, err := openNode(dir, "loop-control", unix.S_IFCHR, unix.Mkdev(10, 237))
	if err != nil {
		return nil, fmt.Errorf("this machine has no loop devices (try modprobe loop): %s", err.Error())
	}
	return control, nil
}

func openDevice(dir, name string) (*os.File, error) {
	numbers, err := os.ReadFile(filepath.Join("/sys/class/block", name, "dev"))
	if err != nil {
		return nil, err
	}
	var major, minor uint32
	if _, err := fmt.Sscanf(string(numbers), "%d:%d", &major, &minor); err != nil {
		return nil, err
	}
	return openNode(dir, name, unix.S_IFBLK, unix.Mkdev(major, minor))
}

// openNode makes a file of its own for a device, since a container's /dev
// lacks those that appear after its start.
func openNode(dir, name string, kind uint32, number uint64) (*os.File, error) {
	path := filepath.Join(dir, "."+name)
	if err := unix.Mknod(path, kind|0o600, int(number)); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}
