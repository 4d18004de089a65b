package cluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"hutch/test/harness"
)

// The steps share one cluster, and each leaves it whole.
func TestCluster(t *testing.T) {
	startSeaweed(t)
	t.Run("blobs", testBlobs)
	t.Run("sweep races", testSweepRaces)
	r := startRig(t, rigOptions{
		controlArgs: []string{"--lost-after=20s"}, sharingVolumes: 2,
		nodeArgs: []string{"--pool-size=0", "--volume-size-mib=32", "--image-cache=" + smallBase(t)},
	})
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"strangers", r.testStrangers},
		{"anywhere", r.testAnywhere},
		{"drain", r.testDrain},
		{"drain with a volume of its own", r.testDrainHeld},
		{"database away", r.testDatabaseAway},
		{"bucket faults", r.testBucketFaults},
		{"control killed", r.testControlKilled},
		{"partitions", r.testPartitions},
		{"rolling upgrade", r.testRollingUpgrade},
		{"node gone", r.testNodeGone},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (r *rig) testStrangers(t *testing.T) {
	c := r.controls[0]
	serve := func(changes ...string) string {
		args := append([]string{"serve", "--data-dir", t.TempDir(), "--listen=127.0.0.1:0", "--cluster-key=" + strings.Repeat("k", 32)}, c.Args...)
		return c.Refusal(t, "hutch", append(args, append(changes, "--metrics-listen=")...)...)
	}
	must(t, openBucket(t, "foreign").Write(t.Context(), "installation", []byte("database other\n")))
	for change, want := range map[string]string{
		"--master-key=" + strings.Repeat("00", 32): "is not the one that this installation was started with",
		"--bucket=" + bucketURL("foreign"):         "belongs to another database",
		"--bucket=" + bucketURL("probe"):           "no installation has claimed",
		"--bucket=https://example":                 "a bucket is named like",
		"--cluster-key=short":                      "at least 32 characters",
	} {
		if got := serve(change); !strings.Contains(got, want) {
			t.Errorf("with %s: got %q, want %q", change, got, want)
		}
	}
	stranger := newMember(t, "stranger", "foreign", "--role=node", "--keep-running", "--join="+c.ip+clusterPort)
	stranger.LaunchNode(t)
	harness.Eventually(t, func() error {
		return holds(strings.Contains(stranger.Log(), "the same cluster key and bucket"), "the node says: %s", stranger.Log())
	})
	if metrics, err := c.probe("/metrics"); !strings.Contains(metrics, "\nhutch_nodes_wanted ") {
		t.Errorf("no number to scale on: %v", err)
	}
}

func (r *rig) testAnywhere(t *testing.T) {
	first, second := r.controls[0], r.controls[1]
	var box *harness.Sandbox
	var snapshot struct{ SnapshotID string }
	r.only(t, r.nodes[0], func() {
		r.buildAcrossInstances(t, "copied")
		box = first.create(t, harness.Object{"templateID": "copied"})
		box.Run(t, "head -c 10000000 /dev/urandom > ~/large; sha256sum ~/large > ~/sum")
		second.API(t, "POST", "/sandboxes/"+box.ID+"/snapshots", harness.Object{}).Want(http.StatusCreated).JSON(&snapshot)
		first.pause(t, box).Want(http.StatusNoContent)
	})
	r.only(t, r.nodes[2], func() {
		second.resume(t, box).Want(http.StatusCreated)
		for _, b := range []*harness.Sandbox{box, first.Create(t, harness.Object{"templateID": snapshot.SnapshotID})} {
			wantMemory(t, b, box.ID)
			b.Run(t, "sha256sum -c ~/sum")
			if host := r.host(t, b); host != r.nodes[2] {
				t.Errorf("it runs on %s", host.name)
			}
		}
		second.Create(t, harness.Object{"templateID": "copied"}).Run(t, "grep uploaded /note")
	})
}

// buildAcrossInstances uploads a file to one instance, and builds from it on the other.
func (r *rig) buildAcrossInstances(t *testing.T, name string) {
	first, second, hash := r.controls[0], r.controls[1], strings.Repeat("1", 64)
	var build struct {
		TemplateID, BuildID, Status, URL string
		Logs                             []string
	}
	first.API(t, "POST", "/v3/templates", harness.Object{"name": name}).Want(http.StatusAccepted).JSON(&build)
	first.API(t, "GET", "/templates/"+build.TemplateID+"/files/"+hash, nil).Want(http.StatusCreated).JSON(&build)
	link, err := url.Parse(build.URL)
	must(t, err)
	var archive bytes.Buffer
	packer := gzip.NewWriter(&archive)
	files := tar.NewWriter(packer)
	must(t, files.WriteHeader(&tar.Header{Name: "note", Mode: 0o644, Size: 8}))
	_, err = files.Write([]byte("uploaded"))
	must(t, err)
	must(t, files.Close())
	must(t, packer.Close())
	first.API(t, "PUT", link.Path, archive.Bytes()).Want(http.StatusOK)

	path := "/templates/" + build.TemplateID + "/builds/" + build.BuildID
	second.API(t, "POST", "/v2"+path, harness.Object{
		"fromTemplate": "base", "steps": []harness.Object{{"type": "COPY", "args": []string{"note", "/note"}, "filesHash": hash}},
	}).Want(http.StatusAccepted)
	harness.Eventually(t, func() error {
		first.API(t, "GET", path+"/status", nil).Want(http.StatusOK).JSON(&build)
		return holds(build.Status != "building", "still building: %q", build.Logs)
	})
	if build.Status != "ready" {
		t.Fatalf("the build is %s: %q", build.Status, build.Logs)
	}
}

// withVolume gives the fields of a sandbox that mounts a new volume.
func (m *member) withVolume(t *testing.T, name string) harness.Object {
	m.API(t, "POST", "/volumes", harness.Object{"name": name}).Want(http.StatusCreated)
	return harness.Object{"volumeMounts": []harness.Object{{"name": name, "path": "/data"}}}
}

func (r *rig) testDrain(t *testing.T) {
	var box *harness.Sandbox
	r.only(t, r.nodes[0], func() { box = r.controls[0].create(t, r.controls[0].withVolume(t, "shared")) })
	box.Run(t, "echo before > /data/file")
	counted, pestered := count(t, box), pester(t, r.controls[1].via(box))
	transferred := transfer(t, r.controls[1].via(box))
	r.controls[1].Output(t, "hutch", "nodes", "drain", "node0", "--wait=0")
	r.awaitPhase(t, "pausing", 1)
	transferred(func() { r.controls[1].Output(t, "hutch", "nodes", "drain", "node0") })
	pestered()
	counted()
	wantMemory(t, box, box.ID)
	box.Run(t, "grep before /data/file")
	if host := r.host(t, box); host != r.nodes[1] {
		t.Errorf("it runs on %s, which lacks its volume or is drained", host.name)
	}
	r.controls[0].Output(t, "hutch", "nodes", "undrain", "node0")
	r.awaitCalm(t)
}

func (r *rig) testDrainHeld(t *testing.T) {
	c, own := r.controls[0], r.nodes[2]
	var held, free *harness.Sandbox
	r.only(t, own, func() { held, free = c.create(t, c.withVolume(t, "unshared")), c.create(t, nil) })
	said := c.Refusal(t, "hutch", "nodes", "drain", own.name)
	if !strings.Contains(said, "reach: unshared;") || !strings.Contains(said, "there: "+held.ID+";") {
		t.Errorf("the drain said: %s", said)
	}
	wantMemory(t, free, free.ID)
	if r.host(t, held) != own || r.host(t, free) == own {
		t.Errorf("they run on %s and %s", r.host(t, held).name, r.host(t, free).name)
	}
	c.Output(t, "hutch", "nodes", "undrain", own.name)
	r.awaitCalm(t)
}

func (r *rig) testRollingUpgrade(t *testing.T) {
	first, second := r.controls[0], r.controls[1]
	var running, paused *harness.Sandbox
	r.only(t, r.nodes[0], func() { running, paused = first.create(t, nil), first.create(t, nil) })
	first.pause(t, paused).Want(http.StatusNoContent)
	counted, pestered := count(t, running), pester(t, second.via(running))
	for _, n := range r.nodes {
		n.Stop(t)
		must(t, n.Leftovers())
		n.Programs = harness.Path(".cache", "other-build")
		n.LaunchNode(t)
		n.awaitReady(t)
		r.awaitCalm(t)
	}
	pestered()
	counted()
	for i, c := range r.controls {
		c.Stop(t)
		wantMemory(t, r.controls[1-i].via(running), running.ID)
		c.Programs = harness.Path(".cache", "other-build")
		c.Start(t)
	}
	second.resume(t, paused).Want(http.StatusCreated)
	wantMemory(t, paused, paused.ID)
	first.create(t, nil)
}
