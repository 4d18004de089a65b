package control_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"hutch/internal/control"
	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
	"hutch/test/postgres"
)

// These tests run on simulated nodes and a simulated clock, and real databases.

const (
	team      = "team"
	lostAfter = time.Minute
	// aWhile outlasts a round of the reconciler and the death of an instance.
	aWhile = 20 * time.Second
)

func TestMain(m *testing.M) {
	if os.Getenv("CONTROL_LOG") == "" {
		slog.SetDefault(slog.New(slog.DiscardHandler))
	}
	defer postgres.Stop()
	m.Run()
}

// A site is an installation: one machine, or a cluster.
type site struct {
	*world
	dir, url string
	alone    bool
	// cross sees every call of every instance, as wire.cross does.
	cross atomic.Pointer[func(in *instance, node, call string, back bool) error]
}

// blank is a prepared SQLite database, since copying one is much quicker than making one.
var blank struct {
	sync.Once
	database []byte
}

func newSite(t testing.TB, url string) *site {
	s := &site{world: &world{t: t, nodes: map[string]*simNode{}, states: map[string]*simState{}, runs: map[string][]*simRun{}}, dir: t.TempDir(), url: url}
	if url != "" {
		s.prepare()
		return s
	}
	file := filepath.Join(s.dir, "hutch.db")
	blank.Do(func() {
		s.prepare()
		blank.database, _ = os.ReadFile(file)
	})
	must(t, os.WriteFile(file, blank.database, 0o600))
	return s
}

func (s *site) prepare() {
	ctx := s.t.Context()
	records, err := store.Open(ctx, s.dir, s.url)
	must(s.t, err)
	defer records.Close()
	must(s.t, records.CreateTeam(ctx, &sandbox.Team{ID: team, Name: team}))
	base, err := records.EnsureTemplate(ctx, "", "base")
	must(s.t, err)
	must(s.t, records.InsertBuild(ctx, &sandbox.Build{ID: "build", TemplateID: base.ID, Status: sandbox.BuildReady, Source: sandbox.Source{Image: image}}))
}

// onMachine runs a test on one machine with SQLite.
func onMachine(t *testing.T, test func(t *testing.T, s *site, node *simNode)) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, "")
		s.alone = true
		test(t, s, s.addNode(control.LocalNode))
	})
}

// onCluster runs a test with PostgreSQL, the nodes n1, n2 and n3, and two instances.
func onCluster(t *testing.T, test func(t *testing.T, s *site, a, b *instance)) {
	t.Parallel()
	url := postgres.NewDatabase(t)
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, url)
		a, b := s.startCluster()
		test(t, s, a, b)
	})
}

func (s *site) startCluster() (a, b *instance) {
	a = s.start()
	for _, id := range []string{"n1", "n2", "n3"} {
		s.addNode(id)
		must(s.t, a.Join(s.t.Context(), id, id+":1"))
	}
	return a, s.start()
}

// An instance is one process of control.
type instance struct {
	*control.Control
	t     testing.TB
	ctx   context.Context
	store *store.Store
	dead  atomic.Bool
	ended sync.Once
}

var errCut = errors.New("the connection was cut")

func (s *site) start() *instance {
	in := &instance{t: s.t, ctx: s.t.Context()}
	dial := func(id, _ string) control.Node {
		w := wire{cross: func(call string, back bool) error {
			if cross := s.cross.Load(); cross != nil && !in.dead.Load() {
				if err := (*cross)(in, id, call, back); err != nil {
					return err
				}
			}
			if in.dead.Load() {
				return errCut
			}
			return nil
		}}
		s.with(func() { w.node = s.nodes[id] })
		return w
	}
	var err error
	in.store, err = store.Open(in.ctx, s.dir, s.url)
	must(s.t, err)
	config := control.Config{Store: in.store, Dial: dial, LostAfter: lostAfter, Policy: policyOf, Events: queuedEvents}
	if s.alone {
		config.Node, config.Dial = dial(control.LocalNode, ""), nil
	}
	in.Control, err = control.Open(in.ctx, config)
	must(s.t, err)
	s.t.Cleanup(in.crash)
	return in
}

func policyOf(_ context.Context, sb *sandbox.Sandbox) (*nodev1.Policy, error) {
	return &nodev1.Policy{AllowDomains: sb.Network.Egress.Allow}, nil
}

func (s *site) intercept(cross func(in *instance, node, call string, back bool) error) {
	s.cross.Store(&cross)
}

// cut parts a node from some instances or, if none is named, from all.
func (s *site) cut(node string, from ...*instance) {
	s.intercept(func(in *instance, to, _ string, _ bool) error {
		if to == node && (len(from) == 0 || slices.Contains(from, in)) {
			return errCut
		}
		return nil
	})
}

func (s *site) heal() { s.cross.Store(nil) }

// crash lets the instance reach neither the store nor a node again.
func (in *instance) crash() {
	in.ended.Do(func() {
		in.dead.Store(true)
		_ = in.store.Close()
		_ = in.Close(true)
	})
}

func (in *instance) shutDown() (err error) {
	in.ended.Do(func() { err = errors.Join(in.Close(false), in.store.Close()) })
	return err
}

// create makes a sandbox that holds the number 1.
func (in *instance) create(edits ...func(*sandbox.Settings)) string {
	in.t.Helper()
	settings := sandbox.Settings{Timeout: time.Hour}
	for _, edit := range edits {
		edit(&settings)
	}
	sb, err := in.Create(in.ctx, team, "base", settings)
	must(in.t, err)
	must(in.t, in.write(sb.ID, 1))
	return sb.ID
}

func lifecycle(timeout time.Duration, l sandbox.Lifecycle) func(*sandbox.Settings) {
	return func(s *sandbox.Settings) { s.Timeout, s.Lifecycle = timeout, l }
}

// visit reaches a guest as the gateway does.
func (in *instance) visit(id string, do func(*guest)) error {
	ctx, cancel := context.WithTimeout(in.ctx, time.Minute)
	defer cancel()
	route, err := in.Wake(ctx, id)
	if err != nil {
		return err
	}
	conn, err := route.Dial(ctx, 80)
	if err != nil {
		return err
	}
	return conn.(simConn).visit(do)
}

func (in *instance) write(id string, number int) error {
	return in.visit(id, func(g *guest) { g.files, g.memory = append(g.files, number), append(g.memory, number) })
}

func (in *instance) wantGuest(id string, want guest) {
	in.t.Helper()
	var got guest
	must(in.t, in.visit(id, func(g *guest) { got = *g }))
	wantEqual(in.t, [][]int{got.files, got.memory}, [][]int{want.files, want.memory})
}

// wantWhole wants a running sandbox to have the numbers in both files and memory.
func (in *instance) wantWhole(id string, numbers ...int) {
	in.t.Helper()
	in.wantGuest(id, guest{numbers, numbers})
}

func (in *instance) pause(id string) {
	in.t.Helper()
	must(in.t, in.Pause(in.ctx, team, id, true))
}

func (in *instance) connect(id string) error {
	_, _, err := in.Connect(in.ctx, team, id, time.Hour, false)
	return err
}

func (in *instance) get(id string) *sandbox.Sandbox {
	in.t.Helper()
	sb, err := in.Get(in.ctx, team, id)
	must(in.t, err)
	return sb
}

const gone sandbox.State = "gone"

func (in *instance) stateOf(id string) sandbox.State {
	in.t.Helper()
	if _, err := in.Get(in.ctx, team, id); errors.Is(err, sandbox.ErrNotFound) {
		return gone
	}
	return in.get(id).State()
}

func (in *instance) wantState(id string, want sandbox.State) {
	in.t.Helper()
	wantEqual(in.t, in.stateOf(id), want)
}

func (in *instance) wantLog(id string, texts ...string) {
	in.t.Helper()
	entries, err := in.Logs(in.ctx, team, id, time.Time{}, 0)
	must(in.t, err)
	for _, entry := range entries {
		if len(texts) > 0 && strings.Contains(entry.Message, texts[0]) {
			texts = texts[1:]
		}
	}
	if len(texts) > 0 {
		in.t.Fatalf("the log lacks %q: %v", texts, entries)
	}
}

func (in *instance) list() []*sandbox.Sandbox {
	in.t.Helper()
	sandboxes, _, err := in.List(in.ctx, team, sandbox.Filter{}, sandbox.Page{})
	must(in.t, err)
	return sandboxes
}

func (in *instance) snapshots() []*sandbox.Snapshot {
	in.t.Helper()
	snapshots, _, err := in.Snapshots(in.ctx, team, sandbox.SnapshotFilter{}, sandbox.Page{})
	must(in.t, err)
	return snapshots
}

func (in *instance) createFrom(snapshot *sandbox.Snapshot) string {
	in.t.Helper()
	sb, err := in.Create(in.ctx, team, snapshot.ID(), sandbox.Settings{Timeout: time.Hour})
	must(in.t, err)
	return sb.ID
}

// once makes a call with an idempotency key, as the API does.
func (in *instance) once(key string, call func(context.Context) (string, error)) (string, error) {
	reply, err := in.Once(in.ctx, team, key, "fingerprint", func(ctx context.Context) control.Reply {
		result, err := call(ctx)
		if err != nil {
			return control.Reply{Status: http.StatusServiceUnavailable, Body: []byte(err.Error())}
		}
		return control.Reply{Status: http.StatusOK, Body: []byte(result)}
	})
	if err == nil && reply.Status != http.StatusOK {
		err = errors.New(string(reply.Body))
	}
	return string(reply.Body), err
}

// wantNoLeak removes all that users see, and wants nothing else to remain.
func (s *site) wantNoLeak(in *instance) {
	s.t.Helper()
	for _, sb := range in.list() {
		must(s.t, in.Kill(in.ctx, team, sb.ID))
	}
	for _, snapshot := range in.snapshots() {
		must(s.t, in.DeleteTemplate(in.ctx, team, snapshot.Template.ID))
	}
	synctest.Wait()
	in.CollectSoon()
	synctest.Wait()
	s.wantWholeLives(in)
	states, err := in.store.States(in.ctx)
	must(s.t, err)
	runs, err := in.store.RunsByNode(in.ctx)
	must(s.t, err)
	s.with(func() {
		if len(s.runs)+len(s.states)+len(states)+len(runs)+len(in.Running()) > 0 {
			s.t.Errorf("left over: runs %v, states %v, records of runs %v and of states %v, routes %v", s.runs, s.states, runs, states, in.Running())
		}
	})
}

// pass lets time go by, and what it brings about come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want %v with %q", err, kind, text)
	}
}

func wantEqual[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}
