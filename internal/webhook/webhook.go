// Package webhook posts sandboxes' life-cycle events to the operator's URL.
//
// An event enters the store in the transaction that makes its change, and leaves
// once the receiver has accepted it. Instances take events by lease, so one is sent
// twice only if its answer is lost or its sender dies. A sandbox's events are sent
// in order.
package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"hutch/internal/store"
)

const (
	batchSize   = 32
	postTimeout = 10 * time.Second
	lease       = 3 * postTimeout
	// gatherTime lets a burst share one claim, and keeps the claim's flush away from
	// the request that caused the event.
	gatherTime   = 20 * time.Millisecond
	pollInterval = time.Second
	maxDelay     = 5 * time.Minute

	maxQueued    = 100_000
	maxAge       = 24 * time.Hour
	trimInterval = 15 * time.Second

	// closeGrace is for the events of a shutdown. What is left waits for the next start.
	closeGrace = 2 * time.Second
	maxReply   = 64 << 10
)

var (
	outcomes = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "hutch_webhook_events_total", Help: "Events delivered, attempts failed, and events dropped from the queue.",
	}, []string{"outcome"})
	delivered, failed, dropped = outcomes.WithLabelValues("delivered"), outcomes.WithLabelValues("failed"), outcomes.WithLabelValues("dropped")

	queued = promauto.NewGauge(prometheus.GaugeOpts{Name: "hutch_webhook_queued_events", Help: "Events that wait for delivery."})
)

// Config is what Start needs.
type Config struct {
	Store *store.Store
	// URL may hold a credential, so it is never logged.
	URL    string
	Secret string
	// Roots, unless nil, are what to trust at the URL.
	Roots *x509.CertPool
}

// Sender delivers the queue. It is safe for concurrent use.
type Sender struct {
	store  *store.Store
	url    string
	key    []byte
	client *http.Client

	wake, closing, done chan struct{}
	abort               context.CancelFunc
	trims, complaints   rate.Sometimes
}

// Start delivers events until Close.
func Start(ctx context.Context, config Config) (*Sender, error) {
	if u, err := url.Parse(config.URL); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the webhook's URL must be like https://example.com/hutch-events")
	}
	key, err := parseSecret(config.Secret)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: config.Roots},
		MaxIdleConnsPerHost: batchSize, IdleConnTimeout: time.Minute,
	}
	s := &Sender{
		store: config.Store, url: config.URL, key: key,
		client: &http.Client{
			Transport: transport, Timeout: postTimeout,
			// A redirect would turn the POST into a GET, whose success means nothing.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
		trims: rate.Sometimes{Interval: trimInterval}, complaints: rate.Sometimes{Interval: time.Minute},
	}
	ctx, s.abort = context.WithCancel(ctx)
	go s.run(ctx)
	return s, nil
}

// Wake says that an event was queued.
func (s *Sender) Wake() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Close delivers what it can in a moment.
func (s *Sender) Close() error {
	close(s.closing)
	timer := time.AfterFunc(closeGrace, s.abort)
	<-s.done
	timer.Stop()
	s.abort()
	s.client.CloseIdleConnections()
	return nil
}

func (s *Sender) run(ctx context.Context) {
	defer close(s.done)
	for last := false; ; {
		err := s.drain(ctx)
		if last {
			return
		}
		wake := s.wake
		if err != nil {
			s.complaints.Do(func() { slog.Warn("events cannot be delivered to the webhook, and will be tried again", "error", err) })
			wake = nil // A receiver that is down gets one batch in each interval.
		}
		select {
		case <-wake:
			time.Sleep(gatherTime)
		case <-time.After(pollInterval):
		case <-s.closing:
			last = true
		}
	}
}

// drain sends batches for as long as the receiver accepts some of each.
func (s *Sender) drain(ctx context.Context) error {
	for ctx.Err() == nil {
		s.trims.Do(func() { s.trim(ctx) })
		events, err := s.store.ClaimEvents(ctx, batchSize, lease)
		if err != nil {
			return err
		}
		if len(events) == 0 {
			break
		}
		if err := s.send(ctx, events); err != nil {
			return err
		}
	}
	return nil
}

// send fails if no event was accepted.
func (s *Sender) send(ctx context.Context, events []store.QueuedEvent) error {
	errs := make([]error, len(events))
	var posts sync.WaitGroup
	for i, event := range events {
		posts.Go(func() { errs[i] = s.post(ctx, event) })
	}
	posts.Wait()
	steps, failure := make([]store.Step, len(events)), errs[0]
	for i, event := range events {
		if errs[i] == nil {
			delivered.Inc()
			steps[i], failure = store.ForgetEvent(event), nil
		} else {
			failed.Inc()
			steps[i] = store.PostponeEvent(event, time.Now().Add(retryDelay(event.Attempts)))
		}
	}
	return cmp.Or(s.store.Apply(context.WithoutCancel(ctx), steps...), failure)
}

func retryDelay(attempts int) time.Duration {
	return min(time.Second<<min(attempts-1, 16), maxDelay)
}

func (s *Sender) post(ctx context.Context, event store.QueuedEvent) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, strings.NewReader(event.Body))
	if err != nil {
		return errors.Unwrap(err)
	}
	request.Header = signedHeader(s.key, event)
	reply, err := s.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // The outer error quotes the URL.
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, maxReply)
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d", reply.StatusCode)
	}
	return nil
}

// trim leaves a failure of the store for the claim that follows to report.
func (s *Sender) trim(ctx context.Context) {
	if count, err := s.store.TrimEvents(ctx, time.Now().Add(-maxAge), maxQueued); err == nil && count > 0 {
		dropped.Add(float64(count))
		slog.ErrorContext(ctx, "events were dropped, because the webhook's receiver has not accepted them in time", "count", count)
	}
	if count, err := s.store.CountEvents(ctx); err == nil {
		queued.Set(float64(count))
	}
}
