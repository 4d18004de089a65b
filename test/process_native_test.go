package test

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"connectrpc.com/connect"

	"hutch/internal/gen/hutchv1"
	"hutch/test/harness"
)

type processEvents = connect.ServerStreamForClient[hutchv1.ProcessEvent]

func nativeProcesses(t *testing.T, box *harness.Sandbox) hutchv1.ProcessServiceClient {
	return hutchv1.NewProcessServiceClient(newSandboxClient(t, box, false), box.Server.URL, connect.WithAcceptCompression("gzip", nil, nil))
}

func shellRequest(script string) *hutchv1.StartRequest {
	return &hutchv1.StartRequest{Config: &hutchv1.ProcessConfig{Program: "sh", Args: []string{"-c", script}}, Stdin: true}
}

// started takes the first event of a stream that has just been opened.
func started(t *testing.T, events *processEvents) *hutchv1.ProcessSelector {
	t.Helper()
	if !events.Receive() {
		t.Fatal(events.Err())
	}
	return &hutchv1.ProcessSelector{Selector: &hutchv1.ProcessSelector_Pid{Pid: events.Msg().GetStarted().GetPid()}}
}

type transcript struct {
	stdout, stderr strings.Builder
	exit           *hutchv1.Exit
	err            error
}

// readEvents reads to the end of a stream, or until stdout holds the text.
func readEvents(events *processEvents, until string) *transcript {
	var seen transcript
	for (until == "" || !strings.Contains(seen.stdout.String(), until)) && events.Receive() {
		output, channel := events.Msg().GetOutput(), &seen.stdout
		if output.GetChannel() == hutchv1.OutputChannel_OUTPUT_CHANNEL_STDERR {
			channel = &seen.stderr
		}
		channel.Write(output.GetData())
		seen.exit = events.Msg().GetExit()
	}
	seen.err = events.Err()
	return &seen
}

func TestNativeStreamResumesOverAPauseAndACrash(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Options{})
	box := server.Create(t, nil)
	events, err := nativeProcesses(t, box).Start(t.Context(), shellRequest("printf abcdef; exec cat"))
	noError(t, err)
	process := started(t, events)
	noError(t, readEvents(events, "abcdef").err)

	server.API(t, http.MethodPost, "/sandboxes/"+box.ID+"/pause", nil).Want(http.StatusNoContent)
	if seen := readEvents(events, ""); seen.err == nil || seen.exit != nil {
		t.Errorf("over a pause the stream ended with %v and %v", seen.exit, seen.err)
	}
	server.API(t, http.MethodPost, "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600}).Want(http.StatusCreated)
	server.Kill(t)
	server.Start(t)

	events, err = nativeProcesses(t, box).Attach(t.Context(), &hutchv1.AttachRequest{Process: process, From: &hutchv1.Offsets{Stdout: 3}})
	noError(t, err)
	_, err = nativeProcesses(t, box).CloseInput(t.Context(), &hutchv1.CloseInputRequest{Process: process})
	noError(t, err)
	if seen := readEvents(events, ""); seen.stdout.String() != "def" || seen.exit == nil {
		t.Errorf("got %q, %v and %v", &seen.stdout, seen.exit, seen.err)
	}
}

func TestNativeProcesses(t *testing.T) {
	t.Parallel()
	processes := nativeProcesses(t, harness.Shared(t).Create(t, nil))
	for name, check := range map[string]func(*testing.T, hutchv1.ProcessServiceClient){
		"a caller resumes by offset":       checkResumeByOffset,
		"a keyed call takes effect once":   checkKeyedCalls,
		"any signal can be sent":           checkAnySignal,
		"lost output is an error":          checkLostOutput,
		"a stuck reader starves no other":  checkStuckReader,
		"programs start as in a shell":     checkProgramLookup,
		"the timeout is told from a crash": checkNativeTimeout,
	} {
		t.Run(name, func(t *testing.T) { check(t, processes) })
	}
}

func checkResumeByOffset(t *testing.T, processes hutchv1.ProcessServiceClient) {
	ctx, drop := context.WithCancel(t.Context())
	defer drop()
	events, err := processes.Start(ctx, shellRequest("printf ERR >&2; printf abcdef; read x; printf ghi; exit 5"))
	noError(t, err)
	process := started(t, events)
	noError(t, readEvents(events, "abcdef").err)
	drop()
	_, err = processes.CloseInput(t.Context(), &hutchv1.CloseInputRequest{Process: process})
	noError(t, err)

	events, err = processes.Attach(t.Context(), &hutchv1.AttachRequest{Process: process, From: &hutchv1.Offsets{Stdout: 4, Stderr: 1}})
	noError(t, err)
	if seen := readEvents(events, ""); seen.stdout.String() != "efghi" || seen.stderr.String() != "RR" || seen.exit.GetCode() != 5 {
		t.Errorf("got %q, %q, %v and %v", &seen.stdout, &seen.stderr, seen.exit, seen.err)
	}
	info, err := processes.GetProcess(t.Context(), &hutchv1.GetProcessRequest{Process: process})
	if info.GetWritten().GetStdout() != 9 || info.GetExit().GetCode() != 5 {
		t.Errorf("the process is described as %v, %v", info, err)
	}
	events, err = processes.Attach(t.Context(), &hutchv1.AttachRequest{Process: process, From: &hutchv1.Offsets{Stdout: 10}})
	noError(t, err)
	wantCode(t, "an offset past the end", readEvents(events, "").err, connect.CodeOutOfRange)
}

func checkKeyedCalls(t *testing.T, processes hutchv1.ProcessServiceClient) {
	start := shellRequest("echo >>starts; wc -l <starts; cat")
	start.Key = "start"
	first, err := processes.Start(t.Context(), start)
	noError(t, err)
	process := started(t, first)
	events, err := processes.Start(t.Context(), start)
	noError(t, err)
	wantCode(t, "the stream that was replaced", readEvents(first, "").err, connect.CodeAborted)

	write := func(offset uint64, data string) error {
		_, err := processes.WriteInput(t.Context(), &hutchv1.WriteInputRequest{Process: process, Key: "input", Offset: offset, Data: []byte(data)})
		return err
	}
	noError(t, write(0, "abc"))
	noError(t, write(0, "abc"))
	noError(t, write(2, "cde"))
	wantCode(t, "input with a gap", write(6, "g"), connect.CodeOutOfRange)
	_, err = processes.CloseInput(t.Context(), &hutchv1.CloseInputRequest{Process: process})
	noError(t, err)
	if seen := readEvents(events, ""); seen.stdout.String() != "1\nabcde" {
		t.Errorf("got %q and %v", &seen.stdout, seen.err)
	}
}

func checkAnySignal(t *testing.T, processes hutchv1.ProcessServiceClient) {
	events, err := processes.Start(t.Context(), shellRequest("exec cat"))
	noError(t, err)
	process := started(t, events)
	_, err = processes.Signal(t.Context(), &hutchv1.SignalRequest{Process: process, Signal: 65})
	wantCode(t, "signal 65", err, connect.CodeInvalidArgument)
	_, err = processes.Signal(t.Context(), &hutchv1.SignalRequest{Process: process, Signal: int32(syscall.SIGUSR1)})
	noError(t, err)
	if seen := readEvents(events, ""); seen.exit.GetSignal() != int32(syscall.SIGUSR1) || seen.exit.GetCode() != -1 {
		t.Errorf("got %v and %v", seen.exit, seen.err)
	}
}

func checkLostOutput(t *testing.T, processes hutchv1.ProcessServiceClient) {
	events, err := processes.Start(t.Context(), shellRequest("head -c 3145728 /dev/zero"))
	noError(t, err)
	process := started(t, events)
	noError(t, readEvents(events, "").err)
	attach := func(offset uint64) *transcript {
		events, err := processes.Attach(t.Context(), &hutchv1.AttachRequest{Process: process, From: &hutchv1.Offsets{Stdout: offset}})
		noError(t, err)
		return readEvents(events, "")
	}
	if seen := attach(2 << 20); seen.stdout.Len() != 1<<20 || seen.err != nil {
		t.Errorf("the latest MiB gave %d bytes and %v", seen.stdout.Len(), seen.err)
	}
	if seen := attach(0); seen.err == nil || !regexp.MustCompile(`^data_loss: \d{7} bytes`).MatchString(seen.err.Error()) || seen.stdout.Len() > 0 {
		t.Errorf("the beginning gave %d bytes and %v", seen.stdout.Len(), seen.err)
	}
}

func checkStuckReader(t *testing.T, processes hutchv1.ProcessServiceClient) {
	// More than the sockets on the way to the stuck reader hold.
	const size = 64 << 20
	stuck, err := processes.Start(t.Context(), shellRequest("read x; head -c 64M /dev/zero"))
	noError(t, err)
	process := started(t, stuck)
	events, err := processes.Attach(t.Context(), &hutchv1.AttachRequest{Process: process})
	noError(t, err)
	started(t, events)
	_, err = processes.CloseInput(t.Context(), &hutchv1.CloseInputRequest{Process: process})
	noError(t, err)
	if seen := readEvents(events, ""); seen.stdout.Len() != size || seen.err != nil {
		t.Errorf("the second reader got %d bytes and %v", seen.stdout.Len(), seen.err)
	}
	wantCode(t, "the stuck reader", readEvents(stuck, "").err, connect.CodeDataLoss)
}

func checkProgramLookup(t *testing.T, processes hutchv1.ProcessServiceClient) {
	events, err := processes.Start(t.Context(), shellRequest("echo 'exit 9' >bare; chmod +x bare"))
	noError(t, err)
	noError(t, readEvents(events, "").err)
	for program, want := range map[string]int32{"false": 1, "./bare": 9, "/etc/passwd": 126, "no-such-program": 127} {
		events, err := processes.Start(t.Context(), &hutchv1.StartRequest{Config: &hutchv1.ProcessConfig{Program: program}})
		noError(t, err)
		if seen := readEvents(events, ""); seen.exit.GetCode() != want {
			t.Errorf("%s ended with %v and %v, want %d", program, seen.exit, seen.err, want)
		}
	}
}

func checkNativeTimeout(t *testing.T, processes hutchv1.ProcessServiceClient) {
	start := shellRequest("exec cat")
	start.TimeoutMs = 50
	events, err := processes.Start(t.Context(), start)
	noError(t, err)
	if seen := readEvents(events, ""); !seen.exit.GetTimedOut() || seen.exit.GetSignal() != int32(syscall.SIGKILL) {
		t.Errorf("got %v and %v", seen.exit, seen.err)
	}
}
