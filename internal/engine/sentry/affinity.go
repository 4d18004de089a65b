package sentry

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// idGap is how many unused thread ids in a row are taken for the end. The engine has a pid
	// namespace to itself, so ids rise from 1, and its threads and stubs hardly ever exit.
	idGap = 32
	// manyThreads take longer to move than a short command gains by it.
	manyThreads = 256
)

// affinity sets the processors of all the host's threads that make up a guest.
type affinity struct {
	all     unix.CPUSet
	highest int
}

func newAffinity() (*affinity, error) {
	a := &affinity{}
	return a, unix.SchedGetaffinity(0, &a.all)
}

// gather moves them to the caller's processor, which the host has just found room on.
func (a *affinity) gather() bool {
	var cpu uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0); errno != 0 || a.highest > manyThreads {
		return false
	}
	var one unix.CPUSet
	one.Set(int(cpu))
	a.set(&one)
	return true
}

func (a *affinity) spread() { a.set(&a.all) }

func (a *affinity) set(cpus *unix.CPUSet) {
	for id := 1; id <= a.highest+idGap; id++ {
		if unix.SchedSetaffinity(id, cpus) == nil {
			a.highest = max(a.highest, id)
		}
	}
}
