package gvisor

import (
	"runtime"
	"sync"

	"hutch/internal/engine/sentry"
)

// spinner overrules --systrap-disable-fast-path.
type spinner struct {
	last    sentry.Spinning
	monitor sync.Once
}

func (s *spinner) set(how sentry.Spinning) {
	if runtime.NumCPU() == 1 {
		return
	}
	neverSpin = how != sentry.SpinIfQuicker
	switch {
	case how == sentry.SpinIfQuicker && how != s.last:
		// Those on one processor would make sleeping look cheap.
		switchTimes = [2][80]uint64{}
		s.monitor.Do(func() { go controlSpinning() })
	case how == sentry.Spin:
		mostSpinners = uint32(2 * runtime.GOMAXPROCS(0))
		spinInKernel(&spinState)
		spinInStubs(&spinState)
	case how == sentry.Sleep:
		// Every time, since the monitor can turn one on again until the guest has rested.
		for !sleepInKernel(&spinState) {
		}
		for !sleepInStubs(&spinState) {
		}
		// gVisor counts those as failures, and would wait ever longer to try again.
		forgiveKernel(&spinState)
		forgiveStubs(&spinState)
	}
	s.last = how
}
