//go:build soak

package cluster

import (
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"hutch/test/harness"
	"hutch/test/postgres"
	"hutch/test/soak"
)

const balancer = "127.0.0.1:20000"

func TestClusterSDK(t *testing.T) {
	server := startBalanced(t)
	harness.RunSDKSuites(t, func(testing.TB) *harness.Server { return server })
}

// TestClusterEndToEnd runs the Go tests of ../, or those that ONLY matches.
func TestClusterEndToEnd(t *testing.T) {
	tests := startBalanced(t).Lend(t, "http://"+balancer, harness.Path(".cache", "end-to-end.test"),
		"-test.v", "-test.timeout=30m", "-test.run="+os.Getenv("ONLY"), "-test.skip=^TestSDK$")
	tests.Dir, tests.Stdout, tests.Stderr = harness.Path("test"), t.Output(), t.Output()
	must(t, tests.Run())
}

// startBalanced gives an instance of a new cluster whose clients go through the balancer.
func startBalanced(t *testing.T) *harness.Server {
	startSeaweed(t)
	r := startRig(t, rigOptions{controlArgs: []string{"--url=http://" + balancer, "--domain=localhost:20000"}, nodeArgs: []string{"--pool-size=1"}, sharingVolumes: 3, fetchTime: 10 * time.Minute})
	r.balance(t)
	return r.controls[0].Server
}

// balance deals the connections of clients on the first instance's machine to both in turn.
func (r *rig) balance(t *testing.T) {
	var listener net.Listener
	must(t, harness.InNetns(r.controls[0].netns, func() (err error) {
		listener, err = net.Listen("tcp", balancer)
		return err
	}))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			c := r.controls[turn%len(r.controls)]
			server, err := c.Dial(context.Background(), "tcp", strings.TrimPrefix(c.URL, "http://"))
			if err != nil {
				client.Close()
				continue
			}
			go splice(client.(*net.TCPConn), server.(*net.TCPConn))
		}
	}()
}

// splice passes on the end of each direction, and a cut, as a real balancer does.
func splice(a, b *net.TCPConn) {
	var copying sync.WaitGroup
	for to, from := range map[*net.TCPConn]*net.TCPConn{a: b, b: a} {
		defer to.Close()
		copying.Go(func() {
			if _, err := io.Copy(to, from); err == nil && to.CloseWrite() == nil {
				return
			}
			for _, end := range []*net.TCPConn{a, b} {
				_ = end.SetLinger(0)
				end.Close()
			}
		})
	}
	copying.Wait()
}

// TestClusterSoak runs for at least SOAK_TIME.
func TestClusterSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK_TIME"), "10m"))
	must(t, err)
	startSeaweed(t)
	r := startRig(t, rigOptions{nodeArgs: []string{"--pool-size=1", "--image-cache=" + smallBase(t)}})
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if strings.HasSuffix(r.controls[0].URL, address) {
			return r.controls[0].Dial(ctx, network, address)
		}
		return r.controls[1].Dial(ctx, network, address)
	}
	soak.Run(t, soak.Config{
		URLs: []string{r.controls[0].URL, r.controls[1].URL}, Key: r.controls[0].Key, HTTP: &http.Client{Transport: &http.Transport{DialContext: dial}},
		Seed: rand.Uint64(), Users: 3, Time: length, Calm: 3 * time.Second, Disrupt: func(random *rand.Rand) { r.disrupt(t, random) },
	})
	harness.Eventually(t, func() error {
		left, err := openBucket(t, "cluster").List(t.Context(), "states")
		r.controls[0].Output(t, "hutch", "templates", "prune") // It has control collect.
		return cmp.Or(err, holds(len(left) == 0, "the bucket still holds %v", left))
	})
}

func (r *rig) disrupt(t *testing.T, random *rand.Rand) {
	c, n := r.controls[random.IntN(len(r.controls))], r.nodes[random.IntN(len(r.nodes))]
	outage := func(mend func()) {
		time.Sleep(time.Duration(random.Int64N(int64(12 * time.Second))))
		mend()
	}
	kinds := []struct {
		name string
		do   func()
	}{
		{"kill " + c.name, func() { c.Kill(t); c.Start(t) }},
		{"kill " + n.name, func() { n.crash(t) }},
		{"restart " + n.name, func() { n.Stop(t); n.LaunchNode(t); n.awaitReady(t) }},
		{"cut " + c.name + " from " + n.name, func() { outage(c.cut(t, n.ip)) }},
		{"cut " + n.name + " from the bucket", func() { outage(n.cut(t, services)) }},
		{"crash PostgreSQL", func() { must(t, postgres.Crash()()) }},
	}
	kind := kinds[random.IntN(len(kinds))]
	t.Log(time.Now().Format(time.TimeOnly), kind.name)
	kind.do()
	r.awaitCalm(t)
}
