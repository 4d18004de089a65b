package linktest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/envdprocess"
	"hutch/internal/gen/hutchv1"
	"hutch/internal/sandbox"
)

// A command is the caller's view of one Start.
type command struct {
	process        *envdprocess.ProcessSelector
	stdout, stderr strings.Builder
	end            *envdprocess.ProcessEvent_EndEvent
	done           chan error
}

func (l *link) start(t *testing.T, script string) *command {
	t.Helper()
	config := &envdprocess.ProcessConfig{Cmd: "sh", Args: []string{"-c", script}, Cwd: new(t.TempDir())}
	stream, err := l.envd.Start(t.Context(), &envdprocess.StartRequest{Process: config})
	if err != nil || !stream.Receive() {
		t.Fatalf("no start: %v, %v", err, stream.Err())
	}
	pid := stream.Msg().GetEvent().GetStart().GetPid()
	c := &command{process: &envdprocess.ProcessSelector{Selector: &envdprocess.ProcessSelector_Pid{Pid: pid}}, done: make(chan error, 1)}
	go func() {
		for stream.Receive() {
			event := stream.Msg().GetEvent()
			if event.GetStart() != nil || c.end != nil {
				c.stderr.WriteString("unexpected " + event.String())
			}
			c.stdout.Write(event.GetData().GetStdout())
			c.stderr.Write(event.GetData().GetStderr())
			c.end = event.GetEnd()
		}
		c.done <- stream.Err()
	}()
	return c
}

func (l *link) send(ctx context.Context, c *command, text string) error {
	input := &envdprocess.ProcessInput{Input: &envdprocess.ProcessInput_Stdin{Stdin: []byte(text)}}
	_, err := l.envd.SendInput(ctx, &envdprocess.SendInputRequest{Process: c.process, Input: input})
	return err
}

func (l *link) kill(t *testing.T, c *command) {
	t.Helper()
	kill := &envdprocess.SendSignalRequest{Process: c.process, Signal: envdprocess.Signal_SIGNAL_SIGKILL}
	if _, err := l.envd.SendSignal(t.Context(), kill); err != nil {
		t.Errorf("the process did not live on: %v", err)
	}
}

func numberedLines(count int) []string {
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintln(i + 1)
	}
	return lines
}

// The scenarios mostly wait for the real time limits, so they all run at once,
// however few cores there are.
func TestFailingLink(t *testing.T) {
	var all sync.WaitGroup
	for name, scenario := range map[string]func(*testing.T){
		"random faults":     randomFaults,
		"buffer overrun":    bufferOverrun,
		"link gone":         linkGone,
		"long snapshot":     longSnapshot,
		"unread input":      unreadInput,
		"attach after exit": attachAfterExit,
		"key taken over":    keyTakenOver,
		"stalled watch":     stalledWatch,
		"quiet watch":       quietWatch,
	} {
		all.Go(func() { t.Run(name, scenario) })
	}
	all.Wait()
}

func randomFaults(t *testing.T) {
	var rounds sync.WaitGroup
	slots := make(chan struct{}, 40)
	links := make([]*link, 200)
	for seed := range links {
		slots <- struct{}{}
		rounds.Go(func() {
			defer func() { <-slots }()
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				links[seed] = newLink(t)
				faultRound(t, links[seed], uint64(seed))
			})
		})
	}
	rounds.Wait()

	var struck [faultKinds]int64
	for _, l := range slices.DeleteFunc(links, func(l *link) bool { return l == nil }) {
		for kind := range struck {
			struck[kind] += l.struck[kind].Load()
		}
	}
	t.Logf("cuts, resets, half-closes, pauses and stalls: %v", struck)
	if slices.Contains(struck[:], 0) {
		t.Error("some kind of fault never struck")
	}
}

func faultRound(t *testing.T, l *link, seed uint64) {
	l.random = rand.New(rand.NewPCG(seed, 0))
	if seed%4 == 0 {
		l.stalls = 1
	}
	starts := filepath.Join(t.TempDir(), "starts")
	c := l.start(t, "echo >>"+starts+"; seq 5000 >&2 & cat; wait; exit 3")

	lines := numberedLines(2000)
	for batch := range slices.Chunk(lines, 250) {
		if err := l.send(t.Context(), c, strings.Join(batch, "")); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := l.envd.CloseStdin(t.Context(), &envdprocess.CloseStdinRequest{Process: c.process}); err != nil {
		t.Fatal(err)
	}

	if err := <-c.done; err != nil || c.end.GetExitCode() != 3 {
		t.Errorf("the stream ended with %v, %v", c.end, err)
	}
	if c.stdout.String() != strings.Join(lines, "") {
		t.Errorf("the input came back changed, as %d bytes", c.stdout.Len())
	}
	if c.stderr.String() != strings.Join(numberedLines(5000), "") {
		t.Errorf("the output arrived changed, as %d bytes", c.stderr.Len())
	}
	if log, _ := os.ReadFile(starts); len(log) != 1 {
		t.Errorf("the process started %d times", len(log))
	}
}

func awaitFile(t *testing.T, path string) {
	for _, err := os.Stat(path); err != nil && t.Context().Err() == nil; _, err = os.Stat(path) {
		time.Sleep(20 * time.Millisecond)
	}
}

func bufferOverrun(t *testing.T) {
	l, dir := newLink(t), t.TempDir()
	c := l.start(t, "cd "+dir+"; until [ -e go ]; do sleep 0.1; done; head -c 3145728 /dev/zero; touch done; exec cat")
	l.setDown(true)
	if err := os.WriteFile(filepath.Join(dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	awaitFile(t, filepath.Join(dir, "done"))
	time.Sleep(time.Second)
	l.setDown(false)

	err := <-c.done
	var gap int
	if connect.CodeOf(err) == connect.CodeDataLoss {
		_, _ = fmt.Sscanf(err.Error(), "data_loss: %d bytes", &gap)
	}
	if gap < 1<<20 || gap > 2<<20 || c.stdout.Len() > 0 || c.end != nil {
		t.Errorf("the stream gave %d bytes, %v and %v", c.stdout.Len(), c.end, err)
	}
	l.kill(t, c)
}

func linkGone(t *testing.T) {
	l := newLink(t)
	c := l.start(t, "exec cat")
	began := time.Now()
	l.setDown(true)
	inputErr := l.send(t.Context(), c, "lost")
	streamErr := <-c.done
	if connect.CodeOf(streamErr) != connect.CodeUnavailable || connect.CodeOf(inputErr) != connect.CodeUnavailable {
		t.Errorf("the stream ended with %v, and the input with %v", streamErr, inputErr)
	}
	if waited := time.Since(began); waited < 30*time.Second {
		t.Errorf("the gateway gave up after %v", waited)
	}
	l.setDown(false)
	l.kill(t, c)
}

// longSnapshot stops the link for longer than any of the gateway's limits, under
// a process that would overrun its buffer if its reader were dropped.
func longSnapshot(t *testing.T) {
	l := newLink(t)
	c := l.start(t, "sleep 15; head -c 8000000 /dev/zero; head -n 1")
	l.sandbox.Store(&sandbox.Sandbox{ID: "box", Phase: sandbox.Copying, Version: 1})
	l.frozen.Lock()
	time.AfterFunc(32*time.Second, func() {
		l.frozen.Unlock()
		l.sandbox.Store(&sandbox.Sandbox{ID: "box", Phase: sandbox.Running, Version: 2})
	})
	if err := l.send(t.Context(), c, "line\n"); err != nil {
		t.Error(err)
	}
	if err := <-c.done; err != nil || c.stdout.Len() != 8000005 {
		t.Errorf("the stream gave %d bytes and %v", c.stdout.Len(), err)
	}
}

// unreadInput has a write wait for longer than a silent link is put up with.
func unreadInput(t *testing.T) {
	l := newLink(t)
	c := l.start(t, "sleep 31; head -n 100000")
	input := strings.Join(numberedLines(100000), "")
	if err := l.send(t.Context(), c, input); err != nil {
		t.Error(err)
	}
	if err := <-c.done; err != nil || c.stdout.String() != input {
		t.Errorf("the stream gave %d bytes and %v", c.stdout.Len(), err)
	}
}

func keyTakenOver(t *testing.T) {
	l := newLink(t)
	start := func() *connect.ServerStreamForClient[hutchv1.ProcessEvent] {
		stream, err := l.native.Start(t.Context(), &hutchv1.StartRequest{Config: &hutchv1.ProcessConfig{Program: "cat"}, Stdin: true, Key: "key", TimeoutMs: 60_000})
		if err != nil || !stream.Receive() {
			t.Fatal("the stream did not begin:", err)
		}
		return stream
	}
	first := start()
	l.addGateway(t)
	second := start()
	for first.Receive() {
	}
	if connect.CodeOf(first.Err()) != connect.CodeAborted {
		t.Errorf("the stream through the first gateway ended with %v", first.Err())
	}
	if _, err := l.native.CloseInput(t.Context(), &hutchv1.CloseInputRequest{
		Process: &hutchv1.ProcessSelector{Selector: &hutchv1.ProcessSelector_Pid{Pid: second.Msg().GetStarted().GetPid()}},
	}); err != nil {
		t.Fatal(err)
	}
	for second.Receive() {
	}
	if second.Err() != nil {
		t.Errorf("the later stream ended with %v", second.Err())
	}
}

func attachAfterExit(t *testing.T) {
	l := newLink(t)
	c := l.start(t, "printf abcdef")
	if err := <-c.done; err != nil {
		t.Fatal(err)
	}
	attach := func(offset uint64) (string, error) {
		stream, err := l.native.Attach(t.Context(), &hutchv1.AttachRequest{
			Process: &hutchv1.ProcessSelector{Selector: &hutchv1.ProcessSelector_Pid{Pid: c.process.GetPid()}},
			From:    &hutchv1.Offsets{Stdout: offset},
		})
		if err != nil {
			return "", err
		}
		var output []byte
		for stream.Receive() {
			output = append(output, stream.Msg().GetOutput().GetData()...)
		}
		return string(output), stream.Err()
	}
	if output, err := attach(2); output != "cdef" || err != nil {
		t.Errorf("from offset 2: %q, %v", output, err)
	}
	if _, err := attach(7); connect.CodeOf(err) != connect.CodeOutOfRange {
		t.Errorf("from past the end: %v", err)
	}
	time.Sleep(30 * time.Second)
	if _, err := attach(0); connect.CodeOf(err) != connect.CodeNotFound {
		t.Errorf("30 s after the exit: %v", err)
	}
}

func (l *link) watch(t *testing.T, directory string) *connect.ServerStreamForClient[hutchv1.WatchResponse] {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	stream, err := l.files.Watch(ctx, &hutchv1.WatchRequest{Path: directory})
	if err != nil || !stream.Receive() {
		t.Fatalf("no watch: %v, %v", err, stream.Err())
	}
	return stream
}

func stalledWatch(t *testing.T) {
	l := newLink(t)
	stream := l.watch(t, t.TempDir())
	l.frozen.Lock()
	defer l.frozen.Unlock()
	for stream.Receive() {
	}
	if connect.CodeOf(stream.Err()) != connect.CodeUnavailable {
		t.Errorf("the watch ended with %v", stream.Err())
	}
}

// quietWatch has nothing to report for longer than a stall is put up with.
func quietWatch(t *testing.T) {
	directory := t.TempDir()
	stream := newLink(t).watch(t, directory)
	time.AfterFunc(30*time.Second, func() { _ = os.Mkdir(directory+"/late", 0o700) })
	for stream.Receive() && len(stream.Msg().GetEvents()) == 0 {
	}
	if events := stream.Msg().GetEvents(); len(events) == 0 || events[0].GetName() != "late" {
		t.Errorf("the watch gave %v and %v", events, stream.Err())
	}
}
