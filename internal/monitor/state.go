package monitor

import (
	"context"
	"crypto/x509"
	"math"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"hutch/internal/control"
	"hutch/internal/sandbox"
)

// These metrics are read at each scrape, so they cost nothing in between.

const scrapeTimeout = 5 * time.Second

// targetLoad leaves room for a burst while another node starts.
const targetLoad = 0.7

var (
	ready           = describe("hutch_ready", "Whether /health answers 200.")
	sandboxes       = describe("hutch_sandboxes", "The sandboxes of all teams.", "state")
	nodes           = describe("hutch_nodes", "The nodes, as this process sees them.", "state")
	nodesWanted     = describe("hutch_nodes_wanted", "How many nodes would hold what is running at 70% of their memory.")
	nodeSandboxes   = describe("hutch_node_sandboxes", "The sandboxes that have a run on a node.", "node")
	nodeMemoryFree  = describe("hutch_node_memory_free_bytes", "Memory that sandboxes may still take.", "node")
	nodeMemoryTotal = describe("hutch_node_memory_total_bytes", "Memory beyond the reserve.", "node")
	nodeDiskFree    = describe("hutch_node_disk_free_bytes", "Disk space that sandboxes may still take.", "node")
	expiry          = describe("hutch_tls_certificate_expiry_timestamp_seconds", "When a served certificate expires.", "names")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// scrape is a collector that describes nothing, so that registering it runs no query.
type scrape func(report)

func (scrape) Describe(chan<- *prometheus.Desc)           {}
func (s scrape) Collect(metrics chan<- prometheus.Metric) { s(metrics) }

type report chan<- prometheus.Metric

func (r report) gauge(desc *prometheus.Desc, value int64, labels ...string) {
	r <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

// WatchControl reports the sandboxes and the nodes. Call it once.
func WatchControl(c *control.Control, started func() bool) {
	prometheus.MustRegister(scrape(func(r report) {
		ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
		defer cancel()
		var isReady int64
		if started() && c.Healthy(ctx) == nil {
			isReady = 1
		}
		r.gauge(ready, isReady)
		if err := r.cluster(ctx, c); err != nil {
			r <- prometheus.NewInvalidMetric(sandboxes, err)
		}
	}))
}

func (r report) cluster(ctx context.Context, c *control.Control) error {
	census, err := c.Census(ctx)
	if err != nil {
		return err
	}
	for state, count := range census {
		r.gauge(sandboxes, int64(count), string(state))
	}
	reports, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	states := map[sandbox.NodeState]int64{sandbox.NodeReady: 0, sandbox.NodeDraining: 0, sandbox.NodeSilent: 0, sandbox.NodeLost: 0}
	var filled float64
	for _, node := range reports {
		states[node.State]++
		r.gauge(nodeSandboxes, int64(node.Sandboxes), node.ID)
		if node.State == sandbox.NodeReady || node.State == sandbox.NodeDraining {
			filled += 1 - min(1, float64(node.MemoryFree)/float64(max(node.MemoryTotal, 1)))
			r.gauge(nodeMemoryFree, node.MemoryFree, node.ID)
			r.gauge(nodeMemoryTotal, node.MemoryTotal, node.ID)
			r.gauge(nodeDiskFree, node.DiskFree, node.ID)
		}
	}
	r.gauge(nodesWanted, max(1, int64(math.Ceil(filled/targetLoad))))
	for state, count := range states {
		r.gauge(nodes, count, string(state))
	}
	return nil
}

// WatchCertificates reports when certificates expire. Call it once.
func WatchCertificates(current func() []*x509.Certificate) {
	prometheus.MustRegister(scrape(func(r report) {
		for _, leaf := range current() {
			r.gauge(expiry, leaf.NotAfter.Unix(), strings.Join(leaf.DNSNames, ","))
		}
	}))
}
