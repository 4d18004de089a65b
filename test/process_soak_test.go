//go:build soak

package test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"connectrpc.com/connect"

	"hutch/internal/gen/envdprocess"
	"hutch/test/harness"
)

var residentLine = regexp.MustCompile(`VmRSS:\s*(\d+) kB`)

func TestSoakOutputMemory(t *testing.T) {
	t.Run("plain", func(t *testing.T) { checkOutputMemory(t, connect.WithAcceptCompression("gzip", nil, nil)) })
	t.Run("gzip", func(t *testing.T) { checkOutputMemory(t, connect.WithSendGzip()) })
}

func checkOutputMemory(t *testing.T, compression connect.ClientOption) {
	const size, allowedMiB = 1 << 30, 48
	server := harness.Start(t, harness.Options{})
	box := server.Create(t, nil)
	resident := func(status string) int {
		kiB, err := strconv.Atoi(residentLine.FindStringSubmatch(status)[1])
		noError(t, err)
		return kiB >> 10
	}
	measure := func() (serverMiB, agentMiB int) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Pid()))
		noError(t, err)
		return resident(string(status)), resident(box.Run(t, "cat /proc/1/status"))
	}
	serverBefore, agentBefore := measure()

	processes := envdprocess.NewProcessClient(newSandboxClient(t, box, false), server.URL, connect.WithProtoJSON(), compression)
	config := &envdprocess.ProcessConfig{Cmd: "head", Args: []string{"-c", strconv.Itoa(size), "/dev/zero"}}
	events, err := processes.Start(t.Context(), &envdprocess.StartRequest{Process: config})
	noError(t, err)
	var received, measured, serverPeak, agentPeak int
	for events.Receive() {
		if received += len(events.Msg().GetEvent().GetData().GetStdout()); received-measured >= size/32 {
			serverNow, agentNow := measure()
			measured, serverPeak, agentPeak = received, max(serverPeak, serverNow), max(agentPeak, agentNow)
		}
	}
	if received != size || events.Err() != nil {
		t.Fatalf("got %d bytes and %v", received, events.Err())
	}
	t.Logf("resident MiB before and at most: server %d and %d, agent %d and %d", serverBefore, serverPeak, agentBefore, agentPeak)
	if max(serverPeak-serverBefore, agentPeak-agentBefore) > allowedMiB {
		t.Errorf("memory grew by more than %d MiB", allowedMiB)
	}
}
