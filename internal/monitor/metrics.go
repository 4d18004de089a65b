package monitor

import (
	"cmp"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/felixge/httpsnoop"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"hutch/internal/api"
	"hutch/internal/sandbox"
)

// No label holds anything that a caller or a guest chose, so the series are few
// and tell nothing about a team.
var (
	apiRequests = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "hutch_api_request_duration_seconds", Help: "How long API requests took.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60},
	}, []string{"route", "code"})
	gatewayRequests = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "hutch_gateway_requests_total", Help: "Requests to sandboxes that have ended.",
	}, []string{"target", "code"})
	gatewayOpen = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "hutch_gateway_open_requests", Help: "Requests and streams that are open to sandboxes.",
	}, []string{"target"})
	events = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "hutch_sandbox_events_total", Help: "Changes in sandboxes' lives that this process made.",
	}, []string{"type", "reason"})
)

// MetricsHandler serves all of the process's metrics at /metrics. A source that
// fails is left out, since the rest matter most just then.
func MetricsHandler() http.Handler {
	// An alert on a rise misses the first loss unless the series was there before.
	events.WithLabelValues(string(sandbox.EventLost), "")
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.DefaultGatherer, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}))
	return mux
}

// CountCall counts a request to the API, and logs it as detail.
func CountCall(call *api.Call) {
	apiRequests.WithLabelValues(cmp.Or(call.Route, "unknown"), strconv.Itoa(call.Status)).Observe(call.Duration.Seconds())
	if ctx := call.Request.Context(); slog.Default().Enabled(ctx, slog.LevelDebug) {
		slog.DebugContext(ctx, "request", "route", call.Route, "path", quote(call.Request.URL.Path),
			"status", call.Status, "seconds", call.Duration.Seconds(), "team", call.TeamID)
	}
}

// CountEvent counts a change in a sandbox's life.
func CountEvent(event sandbox.Event) {
	events.WithLabelValues(string(event.Type), event.Reason).Inc()
}

// CountTraffic counts the requests for which target is not empty.
func CountTraffic(next http.Handler, target func(*http.Request) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kind := target(r)
		if kind == "" {
			next.ServeHTTP(w, r)
			return
		}
		open, class := gatewayOpen.WithLabelValues(kind), "cut"
		open.Inc()
		// Deferred because a handler cuts a reply by a panic.
		defer func() {
			open.Dec()
			gatewayRequests.WithLabelValues(kind, class).Inc()
		}()
		class = strconv.Itoa(httpsnoop.CaptureMetrics(next, w, r).Code/100) + "xx"
	})
}
