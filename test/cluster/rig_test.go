package cluster

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hutch/test/harness"
	"hutch/test/postgres"
)

const (
	clusterPort = ":3774"
	probeURL    = "http://127.0.0.1:9773"
)

// A member is one process of the cluster, on a machine of its own.
type member struct {
	*harness.Server
	machine
	name string
}

type rig struct {
	controls [2]*member
	nodes    [3]*member
	database *sql.DB
}

type rigOptions struct {
	controlArgs, nodeArgs []string
	// sharingVolumes is how many of the nodes have one directory for volumes.
	sharingVolumes int
	fetchTime      time.Duration
	// programs replaces bin/.
	programs string
}

func newMember(t *testing.T, name, prefix string, args ...string) *member {
	m := &member{machine: newMachine(t), name: name}
	m.Server = harness.New(t, harness.Options{
		Netns: m.netns, Env: []string{"HUTCH_CLUSTER_KEY=" + strings.Repeat("k", 32)},
		Args: append([]string{"--bucket=" + bucketURL(prefix), "--bucket-timeout=2m", "--metrics-listen=" + strings.TrimPrefix(probeURL, "http://")}, args...),
	})
	return m
}

// startRig needs SeaweedFS, and returns once every member is ready.
func startRig(t *testing.T, options rigOptions) *rig {
	r, url, volumes := &rig{}, postgres.NewDatabase(t), t.TempDir()
	var err error
	r.database, err = sql.Open("pgx", url)
	must(t, err)
	t.Cleanup(func() { r.database.Close() })
	var joins []string
	for i := range r.controls {
		r.controls[i] = newMember(t, fmt.Sprint("control", i), "cluster", append([]string{
			"--role=control", "--database-url=" + url, "--stop-grace=1s",
			"--master-key=" + strings.Repeat("ab", 32), "--api-key=e2b_" + strings.Repeat("cd", 20),
		}, options.controlArgs...)...)
		r.controls[i].Programs = options.programs
		joins = append(joins, r.controls[i].ip+clusterPort)
	}
	r.controls[0].Launch(t)
	for i := range r.nodes {
		name := fmt.Sprint("node", i)
		args := []string{"--role=node", "--node-name=" + name, "--join=" + strings.Join(joins, ","), "--drain-timeout=2m"}
		if i < options.sharingVolumes {
			args = append(args, "--volume-dir="+volumes)
		}
		r.nodes[i] = newMember(t, name, "cluster", append(args, options.nodeArgs...)...)
		r.nodes[i].Programs = options.programs
		r.nodes[i].LaunchNode(t)
	}
	t.Cleanup(func() {
		var stopping sync.WaitGroup
		for _, n := range r.nodes {
			if n.Up() {
				stopping.Go(func() { n.Stop(t) })
			}
		}
		stopping.Wait()
	})
	for _, n := range r.nodes {
		// Debian's image may take a busy machine longer than any other wait.
		for deadline := time.Now().Add(options.fetchTime); time.Now().Before(deadline); time.Sleep(time.Second) {
			if _, err := n.probe("/ready"); err == nil {
				break
			}
		}
		n.awaitReady(t)
	}
	r.controls[1].Start(t)
	r.awaitCalm(t)
	return r
}

func (m *member) probe(path string) (body string, err error) {
	reply, err := m.HTTP.Get(probeURL + path)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s%s answers %s", m.name, path, reply.Status)
	}
	return string(text), err
}

func (m *member) awaitReady(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error {
		_, err := m.probe("/ready")
		return err
	})
}

// awaitNodes waits until a control instance sees so many nodes in a state.
func (m *member) awaitNodes(t *testing.T, count int, state string) {
	t.Helper()
	harness.Eventually(t, func() error {
		metrics, _ := m.probe("/metrics")
		return holds(strings.Contains(metrics, fmt.Sprintf("hutch_nodes{state=%q} %d\n", state, count)), "%s does not see %d nodes %s", m.name, count, state)
	})
}

func (r *rig) awaitCalm(t *testing.T) {
	t.Helper()
	for _, c := range r.controls {
		c.awaitNodes(t, len(r.nodes), "ready")
		harness.Eventually(t, func() error {
			return holds(c.API(t, "GET", "/health", nil).Status == http.StatusOK, "%s is not healthy", c.name)
		})
	}
}

// only has all nodes but one drained while do runs.
func (r *rig) only(t *testing.T, node *member, do func()) {
	t.Helper()
	others := slices.DeleteFunc(slices.Clone(r.nodes[:]), func(n *member) bool { return n == node })
	for _, n := range others {
		r.controls[0].Output(t, "hutch", "nodes", "drain", n.name, "--wait=0")
	}
	defer func() {
		for _, n := range others {
			r.controls[0].Output(t, "hutch", "nodes", "undrain", n.name)
		}
		r.awaitCalm(t)
	}()
	r.controls[1].awaitNodes(t, 1, "ready")
	do()
}

// hosts finds the nodes that have a run of a sandbox, by their own files.
func (r *rig) hosts(id string) (hosts []*member) {
	for _, n := range r.nodes {
		claims, _ := filepath.Glob(filepath.Join(n.DataDir, "node", "guests", "*", "claim.json"))
		for _, path := range claims {
			var claim struct{ Sandbox string }
			if text, _ := os.ReadFile(path); json.Unmarshal(text, &claim) == nil && claim.Sandbox == id {
				hosts = append(hosts, n)
			}
		}
	}
	return hosts
}

func (r *rig) host(t *testing.T, box *harness.Sandbox) *member {
	t.Helper()
	hosts := r.hosts(box.ID)
	if len(hosts) != 1 {
		t.Fatalf("sandbox %s has %d runs", box.ID, len(hosts))
	}
	return hosts[0]
}

func (r *rig) awaitPhase(t *testing.T, phase string, count int) {
	t.Helper()
	harness.Eventually(t, func() error {
		var found int
		if err := r.database.QueryRow(`SELECT count(*) FROM sandboxes WHERE phase = $1`, phase).Scan(&found); err != nil {
			return err
		}
		return holds(found == count, "%d sandboxes are %s, want %d", found, phase, count)
	})
}

func holds(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
