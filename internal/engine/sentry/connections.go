package sentry

import (
	"reflect"

	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/sentry/socket"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// reportCutConnections makes a read fail on a connection that a restore ended.
// gVisor gives an end of file there, which makes a cut download look whole.
func reportCutConnections(calls *kernel.SyscallTable) {
	wrap(calls, func(next kernel.SyscallFn) kernel.SyscallFn {
		return func(t *kernel.Task, number uintptr, args arch.SyscallArguments) (uintptr, *kernel.SyscallControl, error) {
			size, control, err := next(t, number, args)
			if size == 0 && err == nil && isBroken(t, args[0].Int()) {
				err = linuxerr.ECONNRESET
			}
			return size, control, err
		}
	}, "read", "readv", "recvfrom", "recvmsg", "splice")
}

func isBroken(t *kernel.Task, fd int32) bool {
	file := t.GetFile(fd)
	if file == nil {
		return false
	}
	defer file.DecRef(t)
	if _, ok := file.Impl().(socket.Socket); !ok {
		return false
	}
	// The socket's type is not exported, and its own State reads the same after a clean close.
	field := reflect.ValueOf(file.Impl()).Elem().FieldByName("Endpoint")
	if !field.IsValid() {
		return false
	}
	endpoint, ok := reflect.TypeAssert[*tcp.Endpoint](field)
	return ok && endpoint.EndpointState() == tcp.StateError
}
