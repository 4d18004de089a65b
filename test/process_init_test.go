package test

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"hutch/internal/gen/hutchv1"
	"hutch/test/harness"
)

func TestInit(t *testing.T) {
	t.Parallel()
	box := harness.Shared(t).Create(t, nil)

	t.Run("reaps orphans", func(t *testing.T) {
		pids := box.Run(t, "for i in {1..20}; do (true & echo $!); done")
		harness.Eventually(t, func() error {
			if left := box.Exec(t, "ps -o pid=,stat= -p "+strings.Join(strings.Fields(pids), ",")).Stdout; left != "" {
				return fmt.Errorf("still there: %s", left)
			}
			return nil
		})
	})

	t.Run("gives children default signals and three descriptors", func(t *testing.T) {
		if got := box.Exec(t, "env --list-signal-handling true; ls /proc/$$/fd; true"); got != (harness.Result{Stdout: "0\n1\n2\n"}) {
			t.Errorf("got %+v", got)
		}
	})

	t.Run("survives every signal from root", func(t *testing.T) {
		box.Run(t, `sudo bash -ec 'for signal in {1..64}; do kill -n $signal 1; done
			cd /proc/1/task; kill -STOP *; kill -KILL *'`)
		box.Exec(t, "sudo bash -c 'kill -KILL -1'")
		if got := box.Run(t, "cat /proc/1/comm"); got != "hutch-agent\n" {
			t.Errorf("process 1 is %q", got)
		}
	})

	t.Run("alone may batch system calls", func(t *testing.T) {
		script := fmt.Sprintf(`sudo python3 -c 'import ctypes; print(ctypes.CDLL(None, use_errno=True).syscall(%d, 0, 0), ctypes.get_errno())'`, syscall.SYS_NFSSERVCTL)
		if got, want := box.Run(t, script), fmt.Sprintf("-1 %d\n", syscall.ENOSYS); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})

	t.Run("alone may take the server's connections", func(t *testing.T) {
		script := fmt.Sprintf(`sudo python3 -c 'import ctypes; print(ctypes.CDLL(None, use_errno=True).syscall(%d), ctypes.get_errno())'`, syscall.SYS_LOOKUP_DCOOKIE)
		if got, want := box.Run(t, script), fmt.Sprintf("-1 %d\n", syscall.ENOSYS); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})

	t.Run("is reached without the guest's network", func(t *testing.T) {
		if got := box.Run(t, agentsTCPConnections); got != "" {
			t.Errorf("got:\n%s", got)
		}
	})

	t.Run("takes no request from inside", func(t *testing.T) {
		if got := box.Run(t, "python3 - <<'END'\n"+askAgentFromInside+"END"); strings.Contains(got, "HTTP") || strings.Count(got, "refused") != 4 {
			t.Errorf("got:\n%s", got)
		}
	})
}

const agentsTCPConnections = "ss -Htn sport = :49983"

// askAgentFromInside tries each of the guest's own addresses, and then the same
// with the node's address as the source.
const askAgentFromInside = `
import socket
node = open("/etc/resolv.conf").read().split()[-1]
route = socket.socket(type=socket.SOCK_DGRAM)
route.connect((node, 53))
for source in ("", node):
    for target in ("127.0.0.1", route.getsockname()[0]):
        try:
            conn = socket.create_connection((target, 49983), timeout=10, source_address=(source, 0))
            conn.sendall(b"GET / HTTP/1.0\r\n\r\n")
            print(conn.recv(100) or "refused")
        except OSError:
            print("refused")
`

// A shell starts a background job with SIGINT ignored, and children inherit that.
func TestCtrlCWhenTheServerIgnoresSIGINT(t *testing.T) {
	signal.Ignore(os.Interrupt)
	server := harness.Start(t, harness.Options{})
	// Only a handler ends the ignoring.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	signal.Reset(os.Interrupt)

	processes := nativeProcesses(t, server.Create(t, nil))
	start := shellRequest("echo ready; exec cat")
	start.Terminal = &hutchv1.TerminalSize{Cols: 80, Rows: 24}
	events, err := processes.Start(t.Context(), start)
	noError(t, err)
	process := started(t, events)
	noError(t, readEvents(events, "ready").err)
	_, err = processes.WriteInput(t.Context(), &hutchv1.WriteInputRequest{Process: process, Data: []byte{3}})
	noError(t, err)
	if seen := readEvents(events, ""); seen.exit.GetSignal() != 2 {
		t.Errorf("got %v and %v", seen.exit, seen.err)
	}
}
