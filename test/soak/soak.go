// Package soak puts sandboxes through random transitions while their servers are
// disrupted, and checks all that was acknowledged against a model. It knows only
// the HTTP API, so it drives one machine and a cluster alike.
package soak

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// Config describes a soak. It goes on until Time, Transitions and Disruptions are all reached.
type Config struct {
	// URLs are the origins of the servers. Each request goes to one at random.
	URLs []string
	// Key is the API key of a team that has no sandboxes or snapshots.
	Key  string
	HTTP *http.Client

	// Seed fixes each user's choices, but not how they interleave.
	Seed        uint64
	Users       int
	Time        time.Duration
	Transitions int
	Disruptions int

	// Disrupt does something that must lose no sandbox, such as killing a server,
	// and returns once that is mended. It is called on the test's goroutine.
	Disrupt func(*rand.Rand)
	// Calm is the mean time between two disruptions, if every user gets a step done in it.
	Calm time.Duration
}

// Run soaks, and then removes every sandbox and snapshot through the API.
func Run(t *testing.T, config Config) {
	t.Logf("seed %d", config.Seed)
	began, api := time.Now(), &client{Config: config, t: t, counts: map[string]int{}}
	users := make([]*user, config.Users)
	group, failed := errgroup.WithContext(t.Context())
	working, finish := context.WithCancel(failed)
	defer func() { finish(); _ = group.Wait() }()
	for i := range users {
		users[i] = &user{api: api, random: rand.New(rand.NewPCG(config.Seed, uint64(i)+1))}
		group.Go(func() error { return users[i].work(failed, working.Done()) })
	}

	random, disruptions := rand.New(rand.NewPCG(config.Seed, 0)), 0
	for failed.Err() == nil && (time.Since(began) < config.Time || api.count(transitions) < config.Transitions || disruptions < config.Disruptions) {
		select {
		case <-time.After(time.Duration(random.Int64N(2 * int64(config.Calm)))):
			// On a slow machine, disruptions could otherwise keep a request from ever ending.
			if !slices.ContainsFunc(users, func(u *user) bool { return u.setBack.Load() }) {
				config.Disrupt(random)
				disruptions++
				for _, u := range users {
					u.setBack.Store(true)
				}
			}
		case <-failed.Done():
		}
	}
	finish()
	err := group.Wait()
	if err == nil {
		err = windUp(t.Context(), api, users)
	}
	t.Logf("%v, %d disruptions\n%s", time.Since(began).Round(time.Second), disruptions, api.tally())
	if err != nil {
		t.Fatal(err)
	}
}

func windUp(ctx context.Context, api *client, users []*user) error {
	if err := checkLists(ctx, api, users); err != nil {
		return err
	}
	var group errgroup.Group
	for _, u := range users {
		group.Go(func() error { return u.windUp(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return checkLists(ctx, api, nil)
}

// checkLists wants the lists to show what the users have, and nothing else.
func checkLists(ctx context.Context, api *client, users []*user) error {
	var want, got []string
	for _, u := range users {
		for _, b := range u.boxes {
			want = append(want, b.ID+" "+map[bool]string{false: "running", true: "paused"}[b.paused])
		}
		for _, s := range u.snapshots {
			want = append(want, s.id+" ")
		}
	}
	for _, path := range []string{"/v2/sandboxes", "/snapshots"} {
		var items []struct{ SandboxID, SnapshotID, State string }
		if err := api.control(ctx, "GET", path, nil, &items, http.StatusOK); err != nil {
			return err
		}
		for _, item := range items {
			got = append(got, cmp.Or(item.SnapshotID, item.SandboxID)+" "+item.State)
		}
	}
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		return fmt.Errorf("the lists show %q, want %q", got, want)
	}
	return nil
}

const transitions = "transitions"

// client is shared by the users.
type client struct {
	Config
	t *testing.T

	mu     sync.Mutex
	counts map[string]int
}

func (c *client) add(names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range names {
		c.counts[name]++
	}
}

func (c *client) count(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[name]
}

func (c *client) tally() (text string) {
	for _, name := range slices.Sorted(maps.Keys(c.counts)) {
		text += fmt.Sprintf("%8d %s\n", c.counts[name], name)
	}
	return text
}
