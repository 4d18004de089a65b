package sentry

import (
	"testing"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/waiter"
)

// sentTo gives an end whose peer has sent all that fits and then done finish.
func sentTo(t *testing.T, finish func(peer int) error) (end *hostEnd, sent int) {
	t.Helper()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err == nil {
		sent, err = unix.Write(pair[0], make([]byte, 1<<20))
	}
	if err == nil {
		err = finish(pair[0])
	}
	heard := make(chan struct{}, 1)
	if err == nil {
		end, err = newHostEnd(pair[1], func(waiter.EventMask) { heard <- struct{}{} })
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(end.close)
	<-heard
	return end, sent
}

func readAll(end *hostEnd) (uint64, error) {
	return end.ReadToBlocks(safemem.BlockSeqOf(safemem.BlockFromSafeSlice(make([]byte, 1<<20))))
}

func TestAClosedConnectionHoldsNoMemoryAndNeverLooksWhole(t *testing.T) {
	end, _ := sentTo(t, unix.Close)
	if left, err := unix.IoctlGetInt(int(end.fd), unix.SIOCINQ); left != 0 || err != nil {
		t.Errorf("%d bytes are left, %v", left, err)
	}
	if n, err := readAll(end); n != 0 || !linuxerr.Equals(linuxerr.ECONNRESET, err) {
		t.Errorf("read %d bytes, %v", n, err)
	}
}

func TestAHalfClosedConnectionKeepsItsBytes(t *testing.T) {
	end, sent := sentTo(t, func(peer int) error { return unix.Shutdown(peer, unix.SHUT_WR) })
	if n, err := readAll(end); n != uint64(sent) || err != nil {
		t.Errorf("read %d bytes of %d, %v", n, sent, err)
	}
}
