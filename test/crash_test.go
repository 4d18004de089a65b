package test

import (
	"database/sql"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
	"hutch/test/harness"
)

// crashTest stops a real server at exact steps from outside, through its database.
type crashTest struct {
	*harness.Server
	db *sql.DB
}

func TestKill9(t *testing.T) {
	t.Parallel()
	c := crashTest{Server: harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})}
	var err error
	if c.db, err = sql.Open("sqlite", filepath.Join(c.DataDir, "store", "hutch.db")+"?_pragma=busy_timeout(60000)"); err != nil {
		t.Fatal(err)
	}
	defer c.db.Close()
	if t.Run("before the node is asked", c.beforeTheNodeIsAsked) &&
		t.Run("while the node works", c.whileTheNodeWorks) &&
		t.Run("after the node is done", c.afterTheNodeIsDone) &&
		t.Run("deadlines and losses meanwhile", c.meanwhile) {
		wantNothingStored(t, c.Server, 0)
	}
}

// A crashBox has a process in memory and a file on disk.
type crashBox struct {
	*harness.Sandbox
	work string
}

const showWork = "pgrep sleep; cat work"

func (c crashTest) newBox(t *testing.T, fields harness.Object) crashBox {
	t.Helper()
	box := c.Create(t, fields)
	return crashBox{box, box.Run(t, "sleep 10000 &>/dev/null & echo $!; echo $RANDOM | tee work")}
}

func (b crashBox) call(t *testing.T, action string, status int) {
	t.Helper()
	b.Server.API(t, "POST", "/sandboxes/"+b.ID+"/"+action, bodyOf(action)).Want(status)
}

func bodyOf(action string) string {
	if strings.HasSuffix(action, "connect") || strings.HasSuffix(action, "fork") {
		return `{"timeout":600}`
	}
	return `{}`
}

func (b crashBox) wantWork(t *testing.T) {
	t.Helper()
	if got := b.Run(t, showWork); got != b.work {
		t.Fatalf("the sandbox's work is %q, want %q", got, b.work)
	}
}

func (b crashBox) wantPausedWithWork(t *testing.T) {
	t.Helper()
	b.call(t, "connect", http.StatusCreated)
	b.wantWork(t)
}

func (c crashTest) exec(t *testing.T, statement string, args ...any) {
	t.Helper()
	if _, err := c.db.Exec(statement, args...); err != nil {
		t.Fatal(err)
	}
}

// phaseOf is empty for a sandbox that has no record.
func (c crashTest) phaseOf(t *testing.T, id string) (phase sandbox.Phase) {
	t.Helper()
	if err := c.db.QueryRow(`SELECT COALESCE(max(phase), '') FROM sandboxes WHERE id = ?`, id).Scan(&phase); err != nil {
		t.Fatal(err)
	}
	return phase
}

func (c crashTest) wantPhase(t *testing.T, id string, want sandbox.Phase) {
	t.Helper()
	if got := c.phaseOf(t, id); got != want {
		t.Fatalf("sandbox %s is %q, want %q", id, got, want)
	}
}

// beforeTheNodeIsAsked records each intent as the server would have, just before it died.
func (c crashTest) beforeTheNodeIsAsked(t *testing.T) {
	pausing, resuming, copying, killing := c.newBox(t, nil), c.newBox(t, nil), c.newBox(t, nil), c.newBox(t, nil)
	resuming.call(t, "pause", http.StatusNoContent)
	c.Kill(t)

	records, err := store.Open(t.Context(), filepath.Join(c.DataDir, "store"), "")
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	for id, intend := range map[string]func(*sandbox.Sandbox){
		pausing.ID: func(sb *sandbox.Sandbox) {
			sb.Phase, sb.Pending = sandbox.Pausing, sandbox.SavedState{ID: sandbox.NewID(), Memory: true}
		},
		resuming.ID: func(sb *sandbox.Sandbox) {
			sb.Phase, sb.Run, sb.Origin.State, sb.Deadline = sandbox.Resuming, sb.Run+1, sb.Saved.ID, sb.StartedAt.Add(time.Hour)
		},
		copying.ID: func(sb *sandbox.Sandbox) { sb.Phase, sb.Pending.ID = sandbox.Copying, sandbox.NewID() },
		killing.ID: func(sb *sandbox.Sandbox) { sb.Phase = sandbox.Killing },
	} {
		sb, err := records.Sandbox(t.Context(), id)
		if err == nil {
			sb.Version++
			intend(sb)
			err = records.Apply(t.Context(), store.Swap(sb))
		}
		if err != nil {
			t.Fatal(err)
		}
	}

	c.Start(t)
	c.wantPhase(t, killing.ID, "")
	resuming.wantWork(t)
	copying.wantWork(t)
	pausing.wantPausedWithWork(t)
}

// whileTheNodeWorks gives the node enough to save and restore that it is caught at it.
func (c crashTest) whileTheNodeWorks(t *testing.T) {
	box := c.newBox(t, nil)
	sum := box.Run(t, "head -c 64M /dev/urandom | tee /dev/shm/ballast | cksum")
	for _, step := range []struct {
		action  string
		during  sandbox.Phase
		outcome sandbox.Phase
	}{{"pause", sandbox.Pausing, sandbox.Paused}, {"connect", sandbox.Resuming, sandbox.Running}, {"snapshots", sandbox.Copying, sandbox.Running}} {
		// The outcome is barred, so that a quick node cannot get there before the kill.
		lift := c.bar(t, fmt.Sprintf("OLD.phase = '%s'", step.during))
		request, err := http.NewRequest(http.MethodPost, c.URL+"/sandboxes/"+box.ID+"/"+step.action, strings.NewReader(bodyOf(step.action)))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("X-API-Key", c.Key)
		go func() {
			if response, err := c.HTTP.Do(request); err == nil {
				response.Body.Close()
			}
		}()
		harness.Eventually(t, func() error {
			if phase := c.phaseOf(t, box.ID); phase != step.during {
				return fmt.Errorf("the sandbox is %s", phase)
			}
			return nil
		})
		time.Sleep(30 * time.Millisecond)
		c.Kill(t)
		lift()
		c.Start(t)
		c.wantPhase(t, box.ID, step.outcome)
	}
	box.wantWork(t)
	if got := box.Run(t, "cksum </dev/shm/ballast"); got != sum {
		t.Fatalf("the memory's sum is %s, want %s", got, sum)
	}
}

// bar fails every change to the records that meet a condition.
func (c crashTest) bar(t *testing.T, condition string) (lift func()) {
	for _, verb := range []string{"UPDATE", "DELETE"} {
		c.exec(t, fmt.Sprintf(`CREATE TRIGGER bar_%s BEFORE %[1]s ON sandboxes WHEN %s BEGIN SELECT RAISE(ABORT, 'barred'); END`, verb, condition))
	}
	return func() { c.exec(t, `DROP TRIGGER bar_UPDATE; DROP TRIGGER bar_DELETE`) }
}

// afterTheNodeIsDone holds one sandbox at each step of each transition, with the
// node's part done and the outcome not recorded. Then every request is repeated.
func (c crashTest) afterTheNodeIsDone(t *testing.T) {
	type step struct {
		method, path string
		barred       sandbox.Phase
		status       int
		box          crashBox
	}
	steps := []*step{
		{method: "POST", path: "/pause", barred: sandbox.Pausing, status: http.StatusNoContent},
		{method: "POST", path: "/pause", barred: sandbox.Stopping, status: http.StatusNoContent},
		{method: "POST", path: "/connect", barred: sandbox.Resuming, status: http.StatusCreated},
		{method: "POST", path: "/snapshots", barred: sandbox.Copying, status: http.StatusCreated},
		{method: "POST", path: "/fork", barred: sandbox.Copying, status: http.StatusCreated},
		{method: "PUT", path: "/network", barred: sandbox.Configuring, status: http.StatusNoContent},
		{method: "DELETE", barred: sandbox.Killing, status: http.StatusNoContent},
	}
	conditions := []string{"OLD.phase = 'starting'"}
	for _, s := range steps {
		if s.box = c.newBox(t, nil); s.barred == sandbox.Resuming {
			s.box.call(t, "pause", http.StatusNoContent)
		}
		conditions = append(conditions, fmt.Sprintf("OLD.id = '%s' AND OLD.phase = '%s'", s.box.ID, s.barred))
	}
	send := func(s *step) harness.Response {
		return c.API(t, s.method, "/sandboxes/"+s.box.ID+s.path, bodyOf(s.path), "Idempotency-Key", s.box.ID)
	}
	create := func() harness.Response {
		return c.API(t, "POST", "/v2/sandboxes", harness.Object{"templateID": "base"}, "Idempotency-Key", "create")
	}

	lift := c.bar(t, strings.Join(conditions, " OR "))
	create().Want(http.StatusServiceUnavailable)
	for _, s := range steps {
		send(s).Want(http.StatusServiceUnavailable)
		c.wantPhase(t, s.box.ID, s.barred)
	}
	c.Kill(t)
	lift()
	c.Start(t)

	created := &harness.Sandbox{Server: c.Server}
	create().Want(http.StatusCreated).JSON(created)
	created.Run(t, "true")
	want := []string{created.ID}
	for _, s := range steps {
		reply := send(s).Want(s.status)
		switch s.path {
		case "":
			continue
		case "/pause":
			s.box.call(t, "connect", http.StatusCreated)
		case "/snapshots":
			var snapshot struct{ SnapshotID string }
			reply.JSON(&snapshot)
			t.Cleanup(func() { c.API(t, "DELETE", "/templates/"+snapshot.SnapshotID, nil).Want(http.StatusNoContent) })
		case "/fork":
			var forks []struct{ Sandbox harness.Sandbox }
			reply.JSON(&forks)
			forks[0].Sandbox.Server = c.Server
			crashBox{&forks[0].Sandbox, s.box.work}.wantWork(t)
			want = append(want, forks[0].Sandbox.ID)
		}
		s.box.wantWork(t)
		want = append(want, s.box.ID)
	}
	var listed []harness.Sandbox
	c.API(t, "GET", "/v2/sandboxes", nil).Want(http.StatusOK).JSON(&listed)
	if len(listed) != len(want) {
		t.Fatalf("the list has %+v, want %q", listed, want)
	}
	for _, id := range want {
		c.API(t, "DELETE", "/sandboxes/"+id, nil).Want(http.StatusNoContent)
	}
}

func (c crashTest) meanwhile(t *testing.T) {
	expiring, pausing := c.newBox(t, nil), c.newBox(t, harness.Object{"autoPause": true})
	harness.Eventually(t, func() error {
		if guests, _ := filepath.Glob(filepath.Join(c.DataDir, "node", "guests", "*")); len(guests) != 2 {
			return fmt.Errorf("the guests are %v", guests)
		}
		return nil
	})
	others := c.Processes()
	lost := c.newBox(t, nil)
	lost.call(t, "pause", http.StatusNoContent)
	lost.call(t, "connect", http.StatusCreated)
	lost.Run(t, "echo later >work")
	c.Kill(t)
	c.exec(t, `UPDATE sandboxes SET deadline = ? WHERE id IN (?, ?)`, time.Now().UnixMicro(), expiring.ID, pausing.ID)
	// Only the last guest has been at work since the others were listed.
	harness.Eventually(t, func() (err error) {
		for _, pid := range c.Processes() {
			if !slices.Contains(others, pid) {
				_ = syscall.Kill(pid, syscall.SIGKILL)
				err = fmt.Errorf("process %d has not exited", pid)
			}
		}
		return err
	})
	c.Start(t)

	c.wantPhase(t, expiring.ID, "")
	pausing.wantPausedWithWork(t)
	lost.call(t, "connect", http.StatusNotFound)
	var snapshots []struct{ SnapshotID string }
	c.API(t, "GET", "/snapshots?sandboxID="+lost.ID, nil).Want(http.StatusOK).JSON(&snapshots)
	log := string(c.API(t, "GET", "/sandboxes/"+lost.ID+"/logs", nil).Want(http.StatusOK).Body)
	if len(snapshots) != 1 || !strings.Contains(log, "was lost") || !strings.Contains(log, snapshots[0].SnapshotID) {
		t.Fatalf("the snapshots are %v, and the log is %s", snapshots, log)
	}
	restored := crashBox{c.Create(t, harness.Object{"templateID": snapshots[0].SnapshotID}), lost.work}
	restored.wantWork(t)

	// A day on, the loss is forgotten.
	c.exec(t, `UPDATE lost_sandboxes SET lost_at = 1`)
	c.API(t, "DELETE", "/sandboxes/"+restored.ID, nil).Want(http.StatusNoContent)
	c.API(t, "DELETE", "/templates/"+snapshots[0].SnapshotID, nil).Want(http.StatusNoContent)
}
