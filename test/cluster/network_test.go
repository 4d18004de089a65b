// Package cluster tests two control instances and three nodes, each in a network
// namespace, with real PostgreSQL and SeaweedFS. The tests' own namespace has those
// two, and the bridge that joins all.
package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"hutch/test/harness"
	"hutch/test/postgres"
)

const services = "10.77.0.1"

func TestMain(m *testing.M) {
	postgres.Host = services
	harness.Main(m)
}

var (
	bridge   sync.Once
	machines = 1
)

func makeBridge(t *testing.T) {
	bridge.Do(func() {
		shell(t, "", "ip link add hub type bridge && ip addr add "+services+"/24 dev hub && ip link set hub address 02:00:00:00:00:01 up")
	})
}

// A machine is a network namespace on the bridge.
type machine struct{ netns, ip string }

func newMachine(t *testing.T) machine {
	makeBridge(t)
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	must(t, holder.Start())
	t.Cleanup(func() {
		_ = holder.Process.Kill()
		_ = holder.Wait()
	})
	machines++
	m := machine{fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid), fmt.Sprint("10.77.0.", machines)}
	shell(t, "", fmt.Sprintf("ip link add to%d up master hub type veth peer name eth0 netns %d", machines, holder.Process.Pid))
	shell(t, m.netns, "ip link set lo up && ip addr add "+m.ip+"/24 dev eth0 && ip link set eth0 up")
	return m
}

// filter puts a rule on what comes to a machine, and another on what leaves it.
func (m machine) filter(t *testing.T, in, out string) (mend func()) {
	t.Helper()
	shell(t, m.netns, fmt.Sprintf(`nft 'table ip fault {
		chain in { type filter hook input priority 0; %s
		}
		chain out { type filter hook output priority 0; %s
		}
	}'`, in, out))
	mend = sync.OnceFunc(func() { shell(t, m.netns, "nft delete table ip fault") })
	t.Cleanup(mend)
	return mend
}

// cut drops all that passes between the machine and some addresses.
func (m machine) cut(t *testing.T, addresses ...string) (mend func()) {
	t.Helper()
	set := "{" + strings.Join(addresses, ",") + "}"
	return m.filter(t, "ip saddr "+set+" drop", "ip daddr "+set+" drop")
}

func shell(t *testing.T, netns, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-c", script)
	if netns != "" {
		cmd = exec.Command("nsenter", "--net="+netns, "sh", "-c", script)
	}
	cmd.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/sbin")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
