package certs

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/libdns/libdns"
)

const (
	hookTimeout = 2 * time.Minute
	// hookOutputTail is how much of a failed hook's output goes into the error.
	hookOutputTail = 1000
)

// dnsHook is a program that is called as `hook present|cleanup FQDN VALUE`, which
// is how lego and Traefik call theirs.
type dnsHook string

func (h dnsHook) AppendRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return records, h.run(ctx, "present", zone, records)
}

func (h dnsHook) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return records, h.run(ctx, "cleanup", zone, records)
}

func (h dnsHook) run(ctx context.Context, verb, zone string, records []libdns.Record) error {
	ctx, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	for _, record := range records {
		cmd := exec.CommandContext(ctx, string(h), verb, libdns.AbsoluteName(record.RR().Name, zone), record.RR().Data)
		// The server's own variables hold passwords.
		cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HUTCH_") })
		cmd.WaitDelay = time.Second
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s %s: %w: %s", h, verb, err, bytes.TrimSpace(output[max(0, len(output)-hookOutputTail):]))
		}
	}
	return nil
}
