package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch/internal/engine/order"
	"hutch/internal/gen/nodev1"
)

// A sandbox's log is two files: when the newer is full, it replaces the older.
const (
	logSuffix    = ".log"
	oldLogSuffix = ".old.log"
	logFileSize  = 512 << 10
)

// journal keeps each sandbox's log and usage samples, across its runs.
type journal struct {
	dir string

	mu sync.Mutex
	// samples has the history of the sandboxes that are running.
	samples map[string][]sample
}

type logLine struct {
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`
	Message string    `json:"message"`
}

func openJournal(dir string) (*journal, error) {
	return &journal{dir: dir, samples: map[string][]sample{}}, os.MkdirAll(dir, 0o700)
}

func (j *journal) path(id, suffix string) string { return filepath.Join(j.dir, id+suffix) }

// add never fails its caller: a full disk must not stop what is being logged.
func (j *journal) add(id, level, message string) {
	if err := j.append(id, logLine{Time: time.Now().UTC(), Level: level, Message: message}); err != nil {
		slog.Warn("a sandbox's log could not be written", "sandbox", id, "error", err)
	}
}

func (j *journal) append(id string, line logLine) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	file, err := os.OpenFile(j.path(id, logSuffix), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	err = json.NewEncoder(file).Encode(line)
	if info, statErr := file.Stat(); statErr == nil && info.Size() >= logFileSize {
		err = errors.Join(err, os.Rename(file.Name(), j.path(id, oldLogSuffix)))
	}
	return errors.Join(err, file.Close())
}

// read gives the whole log. A line that a crash cut short is left out.
func (j *journal) read(id string) (lines []logLine, err error) {
	j.mu.Lock()
	older, olderErr := readIfThere(j.path(id, oldLogSuffix))
	newer, newerErr := readIfThere(j.path(id, logSuffix))
	j.mu.Unlock()
	for text := range bytes.Lines(append(older, newer...)) {
		var line logLine
		if json.Unmarshal(text, &line) == nil {
			lines = append(lines, line)
		}
	}
	return lines, errors.Join(olderErr, newerErr)
}

func readIfThere(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

// outputOf puts what a guest prints into its sandbox's log. A guest that floods
// it is slowed, as by any pipe.
func (n *Node) outputOf(g *guest) func(line string) {
	pace := rate.NewLimiter(50, 500)
	return func(line string) {
		_ = pace.Wait(n.alive) // Fails only when the node is closing.
		owner := g.owner.Load()
		if owner == nil {
			slog.Debug("an unclaimed guest printed", "line", line)
			return
		}
		level := "info"
		if message, ok := strings.CutPrefix(line, order.KernelPrefix); ok {
			level, line = "warn", message
		}
		n.journal.add(*owner, level, line)
	}
}

// Logs implements nodev1.NodeServiceClient.
func (n *Node) Logs(_ context.Context, req *nodev1.LogsRequest) (*nodev1.LogsResponse, error) {
	if err := checkID(req.GetSandboxId()); err != nil {
		return nil, err
	}
	lines, err := n.journal.read(req.GetSandboxId())
	if err != nil {
		return nil, coded(err)
	}
	logs := &nodev1.LogsResponse{}
	for _, line := range lines {
		if line.Time.Before(req.GetStart().AsTime()) {
			continue
		}
		logs.Entries = append(logs.Entries, &nodev1.LogEntry{Time: timestamppb.New(line.Time), Level: line.Level, Message: line.Message})
		if len(logs.Entries) == int(req.GetLimit()) {
			break
		}
	}
	return logs, nil
}

// AppendLog implements nodev1.NodeServiceClient.
func (n *Node) AppendLog(_ context.Context, req *nodev1.AppendLogRequest) (*nodev1.AppendLogResponse, error) {
	if err := checkID(req.GetSandboxId()); err != nil {
		return nil, err
	}
	n.journal.add(req.GetSandboxId(), req.GetLevel(), req.GetMessage())
	return &nodev1.AppendLogResponse{}, nil
}

// Forget implements nodev1.NodeServiceClient.
func (n *Node) Forget(_ context.Context, req *nodev1.ForgetRequest) (*nodev1.ForgetResponse, error) {
	id := req.GetSandboxId()
	if err := checkID(id); err != nil {
		return nil, err
	}
	n.forgetStops(id)

	n.journal.mu.Lock()
	defer n.journal.mu.Unlock()
	delete(n.journal.samples, id)
	var err error
	for _, suffix := range []string{logSuffix, oldLogSuffix, samplesSuffix} {
		err = errors.Join(err, os.RemoveAll(n.journal.path(id, suffix)))
	}
	return &nodev1.ForgetResponse{}, coded(err)
}
