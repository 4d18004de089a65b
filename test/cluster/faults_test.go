package cluster

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hutch/test/harness"
	"hutch/test/postgres"
)

func (r *rig) testDatabaseAway(t *testing.T) {
	box := r.controls[0].create(t, nil)
	counted := count(t, r.controls[1].via(box))
	restart := postgres.Crash()
	for _, c := range r.controls {
		wantMemory(t, c.via(box), box.ID)
		c.pause(t, box).Want(http.StatusServiceUnavailable)
		c.API(t, "POST", "/v2/sandboxes", harness.Object{"templateID": "base"}).Want(http.StatusServiceUnavailable)
		c.awaitReady(t)
	}
	must(t, restart())
	r.awaitCalm(t)
	counted()
	r.controls[1].pause(t, box).Want(http.StatusNoContent)
}

func (r *rig) testBucketFaults(t *testing.T) {
	c := r.controls[0]
	box := c.create(t, nil)
	box.Run(t, "head -c 2000000 /dev/urandom > ~/large")
	counted, host := count(t, box), r.host(t, box)
	for name, breakBucket := range map[string]func() (mend func()){
		"away": func() func() { return host.filter(t, "", "tcp dport "+s3Port+" reject with tcp reset") },
		"slow": func() func() {
			// Only here is the node's patience short, or a busy machine would fail other pauses.
			host.crash(t, "--bucket-timeout=2s")
			r.awaitCalm(t)
			mend := host.filter(t, "", "tcp dport "+s3Port+" limit rate over 20 kbytes/second drop")
			return func() {
				mend()
				host.crash(t, "--bucket-timeout=2m")
				r.awaitCalm(t)
			}
		},
		"full": func() func() {
			setFull(t, true)
			r.restartUnready(t, host)
			return func() {
				setFull(t, false)
				host.awaitReady(t)
			}
		},
	} {
		mend := breakBucket()
		refusal := c.pause(t, box)
		t.Logf("%s: %s", name, refusal.Body)
		refusal.WantError(http.StatusServiceUnavailable, "goes on running: the bucket failed")
		wantMemory(t, box, box.ID)
		mend()
	}
	counted()
	c.pause(t, box).Want(http.StatusNoContent)
	c.resume(t, box).Want(http.StatusCreated)
	wantMemory(t, box, box.ID)
}

// restartUnready wants a node that cannot write to the bucket to serve, but to hold up an upgrade.
func (r *rig) restartUnready(t *testing.T, node *member) {
	node.Kill(t)
	earlier := len(node.Log())
	node.LaunchNode(t)
	harness.Eventually(t, func() error {
		log := node.Log()[earlier:]
		return holds(regexp.MustCompile(`keeps trying.*the bucket failed`).MatchString(log), "the node says: %s", log)
	})
	if said, err := node.probe("/ready"); err == nil || said != "starting\n" {
		t.Errorf("/ready says %q, %v", said, err)
	}
	r.awaitCalm(t)
}

func (r *rig) testControlKilled(t *testing.T) {
	doomed, other := r.controls[0], r.controls[1]
	box := other.create(t, nil)
	const create = `{"templateID": "base", "timeout": 600, "metadata": {"made": "once"}}`
	var build struct{ TemplateID, BuildID, Status string }
	doomed.API(t, "POST", "/v3/templates", harness.Object{"name": "unfinished"}).Want(http.StatusAccepted).JSON(&build)
	buildPath := "/templates/" + build.TemplateID + "/builds/" + build.BuildID
	doomed.API(t, "POST", "/v2"+buildPath, harness.Object{
		"fromTemplate": "base", "steps": []harness.Object{{"type": "RUN", "args": []string{"sleep 86400"}}},
	}).Want(http.StatusAccepted)
	r.awaitPhase(t, "running", 2)
	// The cut holds both transitions between their record and their outcome.
	mend := doomed.cut(t, r.nodes[0].ip, r.nodes[1].ip, r.nodes[2].ip)
	doomed.send(t, "/sandboxes/"+box.ID+"/pause", "", "pause")
	doomed.send(t, "/v2/sandboxes", create, "create")
	r.awaitPhase(t, "pausing", 1)
	r.awaitPhase(t, "starting", 1)
	doomed.Kill(t)
	mend()

	r.awaitPhase(t, "paused", 1)
	harness.Eventually(t, func() error {
		other.API(t, "GET", buildPath+"/status", nil).JSON(&build)
		return holds(build.Status == "error", "the dead instance's build is %s", build.Status)
	})
	r.awaitPhase(t, "starting", 0)
	r.awaitPhase(t, "running", 1)
	other.pause(t, box, "Idempotency-Key", "pause").Want(http.StatusNoContent)
	made := &harness.Sandbox{Server: other.Server}
	other.API(t, "POST", "/v2/sandboxes", create, "Idempotency-Key", "create").Want(http.StatusCreated).JSON(made)
	var listed []harness.Sandbox
	if other.API(t, "GET", "/v2/sandboxes?metadata=made%3Donce", nil).JSON(&listed); len(listed) != 1 || listed[0].ID != made.ID {
		t.Errorf("the retry got %s, and the list has %+v", made.ID, listed)
	}
	made.Run(t, "true")
	other.API(t, "DELETE", "/sandboxes/"+made.ID, nil).Want(http.StatusNoContent)
	other.resume(t, box).Want(http.StatusCreated)
	wantMemory(t, box, box.ID)
	doomed.Start(t)
	r.awaitCalm(t)
}

// Two cuts at once: a gateway from one node for 20 s, and another node from everything
// until it is lost.
func (r *rig) testPartitions(t *testing.T) {
	first, second, near, far := r.controls[0], r.controls[1], r.nodes[0], r.nodes[2]
	var stranded, paused *harness.Sandbox
	r.only(t, far, func() { stranded, paused = first.create(t, first.withVolume(t, "pinned")), first.create(t, nil) })
	first.pause(t, paused).Want(http.StatusNoContent)
	first.pause(t, stranded).Want(http.StatusNoContent)
	first.resume(t, stranded).Want(http.StatusCreated)
	var streaming *harness.Sandbox
	r.only(t, near, func() { streaming = first.create(t, nil) })
	counted := count(t, streaming)

	mendFar := far.cut(t, services, first.ip, second.ip)
	mendNear, mendAt := first.cut(t, near.ip), time.After(20*time.Second)
	wantMemory(t, second.via(streaming), streaming.ID)
	second.resume(t, paused).Want(http.StatusCreated)
	wantMemory(t, second.via(paused), paused.ID)
	<-mendAt
	mendNear()
	counted()

	r.awaitLoss(t, stranded)
	if host := r.host(t, stranded); host != far {
		t.Errorf("the stranded sandbox runs on %s", host.name)
	}
	mendFar()
	r.awaitCalm(t)
	if hosts := r.hosts(stranded.ID); len(hosts) > 0 {
		t.Errorf("%s is back in service with a run that was given up", hosts[0].name)
	}
	var snapshots []struct{ SnapshotID string }
	first.API(t, "GET", "/snapshots?sandboxID="+stranded.ID, nil).Want(http.StatusOK).JSON(&snapshots)
	if len(snapshots) != 1 {
		t.Fatalf("the lost sandbox left the snapshots %+v", snapshots)
	}
	wantMemory(t, first.Create(t, harness.Object{"templateID": snapshots[0].SnapshotID}), stranded.ID)
}

func (r *rig) awaitLoss(t *testing.T, box *harness.Sandbox) {
	t.Helper()
	harness.Eventually(t, func() error {
		reply := r.controls[1].API(t, "GET", "/sandboxes/"+box.ID, nil)
		return holds(reply.Status == http.StatusNotFound, "the sandbox is still there: %s", reply.Body)
	})
	r.controls[0].resume(t, box).Want(http.StatusNotFound)
	if log := r.controls[0].API(t, "GET", "/v2/sandboxes/"+box.ID+"/logs", nil); !strings.Contains(string(log.Body), "stopped answering") {
		t.Errorf("its log does not say why it is gone: %s", log.Body)
	}
}

func (r *rig) testNodeGone(t *testing.T) {
	c, gone := r.controls[0], r.nodes[1]
	var running, paused *harness.Sandbox
	r.only(t, gone, func() { running, paused = c.create(t, nil), c.create(t, nil) })
	c.pause(t, paused).Want(http.StatusNoContent)
	gone.Kill(t)
	for _, pid := range gone.Processes() {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	c.resume(t, paused).Want(http.StatusCreated)
	wantMemory(t, paused, paused.ID)
	c.Output(t, "hutch", "nodes", "lose", gone.name)
	r.awaitLoss(t, running)

	// Its machine comes back for new work, on which it hides what the others might lack.
	gone.Args = slices.Concat(gone.Args, []string{"--cpu-level=" + lowestCPULevel(t)})
	gone.LaunchNode(t)
	gone.awaitReady(t)
	r.awaitCalm(t)
	c.API(t, "DELETE", "/sandboxes/"+paused.ID, nil).Want(http.StatusNoContent)
	r.checkCPULevel(t, gone)
}

// crash kills a node's process, and starts it again with more arguments.
func (m *member) crash(t *testing.T, args ...string) {
	m.Kill(t)
	m.Args = slices.Concat(m.Args, args)
	m.LaunchNode(t)
	m.awaitReady(t)
}
