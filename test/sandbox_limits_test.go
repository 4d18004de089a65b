package test

import (
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"hutch/test/harness"
)

// TestSandboxLimits runs counted hogs, under a host cgroup that holds even if a limit does not.
func TestSandboxLimits(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{MemoryMiB: 3072, Pids: 4096, Args: []string{"--max-sandbox-tasks=100", "--pool-size=1"}})
	small := &templateBuild{}
	s.API(t, "POST", "/v3/templates", harness.Object{"name": "small", "cpuCount": 1, "memoryMB": 256}).Want(http.StatusAccepted).JSON(small)
	small.start(t, s, harness.Object{"fromTemplate": "base"}).await(t, s, "").wantReady(t)
	neighbourIsWell := startWork(t, s.Create(t, nil))

	for name, check := range map[string]func(*testing.T, *harness.Sandbox){
		"memory": checkMemoryLimit, "shared memory": checkSharedMemoryLimit, "tasks": checkTaskLimit, "disk": checkDiskLimit, "cpu": checkCPULimit,
	} {
		t.Run(name, func(t *testing.T) {
			box := s.Create(t, harness.Object{"templateID": "small"})
			bystander := box.Run(t, "tail -f /dev/null &>/dev/null & echo $!")
			check(t, box)
			wantText(t, box.Run(t, "pgrep -x tail"), strings.TrimSpace(bystander))
		})
	}
	neighbourIsWell()
}

func checkMemoryLimit(t *testing.T, box *harness.Sandbox) {
	wantWithin(t, box.Run(t, "free -m | awk '/Mem/ {print $2}'"), "256")
	box.Run(t, `python -c 'kept = b"x" * (150 << 20)'`)
	for _, hog := range []string{
		`python -c 'kept = [b"x" * (1 << 20) for _ in range(2000)]'`,
		`dd if=/dev/zero of=/dev/null bs=2000M count=1`,
		`sudo python -c 'import mmap; mmap.mmap(-1, 2000 << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)'`,
	} {
		if got := box.Run(t, hog+"; echo $?"); got != "137\n" {
			t.Errorf("%s ended with %q, want SIGKILL", hog, got)
		}
	}
	wantInSandboxLog(t, box, "out of memory: killed process")
}

func checkSharedMemoryLimit(t *testing.T, box *harness.Sandbox) {
	wantWithin(t, box.Exec(t, "dd if=/dev/zero of=/dev/shm/fill bs=1M count=1000").Stderr, "No space left on device")
}

func checkTaskLimit(t *testing.T, box *harness.Sandbox) {
	const storm = `
		for ($forks = 0; $forks < 500; $forks++) {
			defined($child = fork) or last;
			if (!$child) { close STDOUT; close STDERR; sleep }
			push @children, $child;
		}
		for (splice @children, 0, 10) { kill 9, $_; waitpid $_, 0 }
		print $forks`
	forks, err := strconv.Atoi(strings.TrimSpace(box.Run(t, "sudo perl -e '"+storm+"'")))
	if err != nil || forks < 50 || forks >= 100 {
		t.Errorf("root forked %d times under a limit of 100 tasks: %v", forks, err)
	}
	wantInSandboxLog(t, box, "fork refused")
	// The storm has ended ten of its children, since sudo forks and the agent may add a thread.
	box.Run(t, "exec sudo pkill -x perl")
}

func checkDiskLimit(t *testing.T, box *harness.Sandbox) {
	space := func() (total, free int) {
		if _, err := fmt.Sscan(box.Run(t, "df -m --output=size,avail /tmp | tail -1"), &total, &free); err != nil {
			t.Fatal(err)
		}
		return total, free
	}
	total, before := space()
	box.Run(t, fmt.Sprintf("fallocate -l %dM /tmp/most", before-10))
	if _, after := space(); total != 5120 || after > 10 || after < 8 {
		t.Errorf("df shows %d MiB in all, with %d free and then %d", total, before, after)
	}
	wantWithin(t, box.Exec(t, "dd if=/dev/zero of=rest bs=1M count=100").Stderr, "No space left on device")
	box.Envd(t, "PUT", "/v1/files?path=more", strings.Repeat("x", 2<<20)).Want(http.StatusInsufficientStorage)
	box.Run(t, "rm /tmp/most rest && dd if=/dev/zero of=rest bs=1M count=20")
}

// The bound is an upper one, so a busy machine cannot fail this. Each guest counts
// by itself, since the pool is refilled meanwhile.
func checkCPULimit(t *testing.T, box *harness.Sandbox) {
	began, before := time.Now(), map[int]time.Duration{}
	for _, guest := range box.Server.Guests() {
		before[guest] = harness.GuestCPU(guest)
	}
	box.Run(t, `for i in 1 2 3; do timeout 2 sh -c 'while :; do :; done' & done; wait`)
	var used time.Duration
	for guest, earlier := range before {
		used = max(used, harness.GuestCPU(guest)-earlier)
	}
	if elapsed := time.Since(began); used == 0 || used > elapsed*5/4 {
		t.Errorf("a sandbox with one CPU used %v in %v", used, elapsed)
	}
}

func TestBusySandboxGivesWayUntilItRests(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	box := s.Create(t, nil)
	awaitGivingWay := func(want bool) {
		t.Helper()
		harness.Eventually(t, func() error {
			if guests := s.Guests(); len(guests) != 1 || harness.GuestGivesWay(guests[0]) != want {
				return fmt.Errorf("want one guest, with giving way %[2]t, among %[1]v", guests, want)
			}
			return nil
		})
	}
	awaitGivingWay(false)
	spinner := box.Run(t, "timeout 60 sh -c 'while :; do :; done' &>/dev/null & echo $!")
	awaitGivingWay(true)
	box.Run(t, "kill "+spinner)
	awaitGivingWay(false)
	wantText(t, box.Run(t, "echo ${GOMAXPROCS-unset}"), "unset")
}

func TestGuestKeepsToOneProcessorOnlyWhileThatServes(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	box := s.Create(t, nil)
	during := func(work string, want int) {
		t.Helper()
		group := box.Run(t, fmt.Sprintf("set -m; timeout 300 bash -c '%s' &>/dev/null & echo $!", work))
		since := time.Now()
		harness.Eventually(t, func() error {
			if counts := s.GuestProcessors(); !slices.Equal(counts, []int{want}) {
				since = time.Now()
				return fmt.Errorf("during %q, its threads may use %v processors, not %d", work, counts, want)
			}
			// Any guest has them all for a moment now and then, and so has one whose work has yet to begin.
			if held := time.Since(since); want > 1 && held < time.Second {
				return fmt.Errorf("during %q, it has had all processors for only %v", work, held)
			}
			return nil
		})
		box.Run(t, "kill -- -"+group)
	}
	// Without the sleep, a quick host would make a storm of it.
	const chatty, computing = "while sleep 0.01; do :; done", "while :; do :; done"
	during(chatty, 1)
	during(computing+" & "+computing+" & "+chatty, runtime.NumCPU())
	during(chatty, 1)
	during(computing, runtime.NumCPU())
	during(chatty, 1)
	during("sleep 300", runtime.NumCPU())
}

func TestShortHostRefusesAndPausesButKillsNothing(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{MemoryMiB: 2048, Args: []string{"--memory-reserve-mib=1600", "--pool-size=0"}})
	quiet, first, second := s.Create(t, nil), s.Create(t, nil), s.Create(t, nil)
	quietIsWell := startWork(t, quiet)
	const hold = `mkfifo held; python -c 'import signal; kept = b"x" * (%d << 20); open("held", "w"); signal.pause()' &>/dev/null & echo $! >pid`

	first.Run(t, fmt.Sprintf(hold, 450)+"; cat held")
	s.API(t, "POST", "/v2/sandboxes", harness.Object{"templateID": "base"}).WantError(http.StatusServiceUnavailable, "too little memory")

	second.Run(t, fmt.Sprintf(hold, 800))
	wantInSandboxLog(t, second, "The host is short of memory")
	harness.Eventually(t, func() error {
		if guests := len(s.Guests()); guests != 2 {
			return fmt.Errorf("%d guests run", guests)
		}
		return nil
	})
	quietIsWell()
	wantState(t, first, "running")

	s.API(t, "DELETE", "/sandboxes/"+first.ID, nil).Want(http.StatusNoContent)
	s.Stop(t)
	s.Args = nil
	s.Start(t)
	wantWithin(t, second.Run(t, "cat held; ps -o comm= $(<pid)"), "python")
}

// A copy answers before its memory has loaded, and that memory must count all the same.
func TestForkTakesNoMoreMemoryThanTheHostHas(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{MemoryMiB: 3072, Args: []string{"--memory-reserve-mib=1000", "--pool-size=0"}})
	box := s.Create(t, nil)
	box.Run(t, "yes | head -c 250M >/dev/shm/kept")
	var forks []struct{ Sandbox, Error harness.Object }
	s.API(t, "POST", "/sandboxes/"+box.ID+"/fork", harness.Object{"timeout": 600, "count": 20}).Want(http.StatusCreated).JSON(&forks)
	started := 0
	for _, fork := range forks {
		if fork.Sandbox != nil {
			started++
		} else {
			wantWithin(t, fmt.Sprint(fork.Error), "too little memory")
		}
	}
	if started < 1 || started > 7 {
		t.Errorf("%d copies of 250 MiB started, with about 1,800 MiB to spare", started)
	}
}

// The agent is never killed for its memory, so another process would be.
func TestSlowDownloadsTakeLittleOfTheAgentsMemory(t *testing.T) {
	t.Parallel()
	box := harness.Shared(t).Create(t, nil)
	box.Run(t, "truncate -s 100M large")
	for range 80 {
		openReply(t, box, "GET", "/v1/files?path=large", nil)
	}
	if used, _ := strconv.Atoi(strings.TrimSpace(box.Run(t, "awk '/VmRSS/ {print $2}' /proc/1/status"))); used == 0 || used > 80<<10 {
		t.Errorf("the agent takes %d MiB", used>>10)
	}
}
