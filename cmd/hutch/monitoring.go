package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"hutch/internal/api"
	"hutch/internal/control"
	"hutch/internal/gateway"
	"hutch/internal/monitor"
	"hutch/internal/sandbox"
	"hutch/internal/webhook"
)

type monitoringFlags struct {
	LogLevel      slog.Level `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (default: ${default})."`
	LogFormat     string     `default:"text" enum:"text,json" placeholder:"FORMAT" help:"text or json (default: ${default})."`
	AuditLog      string     `placeholder:"FILE" help:"Record who changed what here; - is standard output, and off is nowhere (default: audit.log in the data directory)."`
	MetricsListen string     `placeholder:"ADDR" help:"Serve /metrics, /live and /ready on this address, to whoever can reach it."`
	WebhookURL    string     `placeholder:"URL" help:"Post sandboxes' life-cycle events here."`
	WebhookSecret string     `placeholder:"whsec_..." help:"Signs the events. Give it as a variable to keep it out of ps."`
}

func (f monitoringFlags) Validate() error {
	if (f.WebhookURL == "") != (f.WebhookSecret == "") {
		return errors.New("--webhook-url and --webhook-secret go together; for a secret, run: echo whsec_$(openssl rand -base64 32)")
	}
	return nil
}

// serveMetrics has an address to itself, so that it is as private as the operator
// makes that, and takes no path from sandboxes.
func (f monitoringFlags) serveMetrics(probes *probes, fail func(error)) (stop func(), err error) {
	if f.MetricsListen == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", f.MetricsListen)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --metrics-listen", err)
	}
	web := newWebServer()
	web.Handler = probes.handler(monitor.MetricsHandler())
	go func() { fail(web.Serve(listener)) }()
	return func() { _ = web.Close() }, nil
}

// openMonitoring comes before control, whose recovery already has events to tell.
func (s *server) openMonitoring(ctx context.Context) (err error) {
	flags := s.flags.Monitoring
	if s.audit, err = monitor.OpenAudit(cmp.Or(flags.AuditLog, s.dir.AuditLogPath())); err != nil {
		return fmt.Errorf("--audit-log: %w", err)
	}
	s.onClose(s.audit.Close)
	if flags.WebhookURL == "" {
		return nil
	}
	roots, err := trustedRoots(s.flags.Network.CAFile)
	if err != nil {
		return err
	}
	if s.webhook, err = webhook.Start(ctx, webhook.Config{Store: s.store, URL: flags.WebhookURL, Secret: flags.WebhookSecret, Roots: roots}); err != nil {
		return err
	}
	s.onClose(s.webhook.Close)
	return nil
}

func (s *server) events() control.Events {
	events := control.Events{Happened: func(event sandbox.Event) {
		monitor.CountEvent(event)
		s.audit.Event(event)
		if s.webhook != nil {
			s.webhook.Wake()
		}
	}}
	if s.webhook != nil {
		events.Record = webhook.Enqueue
	}
	return events
}

func (s *server) observeCall(call *api.Call) {
	monitor.CountCall(call)
	s.audit.Call(call)
}

// measured costs the way to sandboxes nothing unless metrics are served.
func (s *server) measured(handler http.Handler) http.Handler {
	if s.flags.Monitoring.MetricsListen == "" {
		return handler
	}
	monitor.WatchControl(s.control, s.ready.Load)
	if s.front.certificates != nil {
		monitor.WatchCertificates(s.front.certificates.Current)
	}
	return monitor.CountTraffic(handler, gateway.Target)
}
