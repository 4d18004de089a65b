package monitor

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"gopkg.in/natefinch/lumberjack.v2"

	"hutch/internal/api"
	"hutch/internal/sandbox"
)

const (
	auditFileMiB = 20
	auditBackups = 9
	// maxQuoted bounds each piece of a caller's own text.
	maxQuoted = 256
	// Strangers' refusals are limited, or they could push all else out of the files.
	refusalsPerSecond, refusalBurst = 0.2, 60
)

var auditFailures = promauto.NewCounter(prometheus.CounterOpts{
	Name: "hutch_audit_failures_total", Help: "Entries that could not be written to the audit log.",
})

// Audit records who changed what, as lines of JSON. It is safe for concurrent use.
type Audit struct {
	refusals   *rate.Limiter
	skipped    atomic.Int64
	complaints rate.Sometimes

	mu  sync.Mutex
	out io.Writer
}

type auditEntry struct {
	Time time.Time `json:"time"`
	Type string    `json:"type"`

	Admin   bool   `json:"admin,omitempty"`
	Team    string `json:"team,omitempty"`
	Key     string `json:"key,omitempty"`
	Sandbox string `json:"sandbox,omitempty"`
	Reason  string `json:"reason,omitempty"`

	Method       string   `json:"method,omitempty"`
	Path         string   `json:"path,omitempty"`
	Status       int      `json:"status,omitempty"`
	Created      []string `json:"created,omitempty"`
	Remote       string   `json:"remote,omitempty"`
	ForwardedFor string   `json:"forwardedFor,omitempty"`
	Skipped      int64    `json:"skipped,omitempty"`
}

// OpenAudit appends to a file, which it rotates. The path "-" is standard output,
// and "off" is nowhere.
func OpenAudit(path string) (*Audit, error) {
	a := &Audit{refusals: rate.NewLimiter(refusalsPerSecond, refusalBurst), complaints: rate.Sometimes{Interval: time.Minute}}
	switch path {
	case "off":
		a.out = io.Discard
	case "-":
		a.out = os.Stdout
	default:
		// The rotator would rename what it cannot open, a directory included.
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		// Nor must it rename a device, a pipe or a link to one.
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
			a.out = file
			break
		}
		a.out = &lumberjack.Logger{Filename: path, MaxSize: auditFileMiB, MaxBackups: auditBackups}
		return a, file.Close()
	}
	return a, nil
}

// Close releases the file.
func (a *Audit) Close() error {
	if file, ok := a.out.(io.Closer); ok && a.out != os.Stdout {
		return file.Close()
	}
	return nil
}

// Call records a request that asked for a change, or whose credential was refused.
func (a *Audit) Call(call *api.Call) {
	r := call.Request
	entry := auditEntry{Type: "request", Admin: call.Admin, Team: call.TeamID, Key: call.KeyID}
	switch known := call.Admin || call.TeamID != ""; {
	case known && r.Method != http.MethodGet && r.Method != http.MethodHead:
	case known || call.Status != http.StatusUnauthorized && call.Status != http.StatusForbidden:
		return
	case a.refusals.Allow():
		entry.Type, entry.Skipped = "refusal", a.skipped.Swap(0)
	default:
		a.skipped.Add(1)
		return
	}
	entry.Method, entry.Path, entry.Status, entry.Created = r.Method, quote(r.URL.Path), call.Status, call.Created
	entry.Remote, entry.ForwardedFor = r.RemoteAddr, quote(strings.Join(r.Header.Values("X-Forwarded-For"), ", "))
	a.write(entry)
}

// Event records a change in a sandbox's life, which may have had no request.
func (a *Audit) Event(event sandbox.Event) {
	a.write(auditEntry{Type: string(event.Type), Team: event.Sandbox.TeamID, Sandbox: event.Sandbox.ID, Reason: event.Reason})
}

func quote(text string) string { return redact(text[:min(len(text), maxQuoted)]) }

func (a *Audit) write(entry auditEntry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	entry.Time = time.Now().UTC()
	if err := json.NewEncoder(a.out).Encode(entry); err != nil {
		auditFailures.Inc()
		a.complaints.Do(func() { slog.Error("the audit log cannot be written", "error", err) })
	}
}
