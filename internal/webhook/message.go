package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// The message and its signature follow the Standard Webhooks specification.
const (
	secretPrefix   = "whsec_"
	minSecretBytes = 24
	// maxMetadata bounds the queue in bytes, as maxQueued does in events.
	maxMetadata = 4 << 10
)

type message struct {
	Type      sandbox.EventType `json:"type"`
	Timestamp time.Time         `json:"timestamp"`
	Data      subject           `json:"data"`
}

type subject struct {
	SandboxID       string          `json:"sandboxID"`
	TeamID          string          `json:"teamID"`
	TemplateID      string          `json:"templateID"`
	Sequence        int64           `json:"sequence"`
	Reason          string          `json:"reason,omitempty"`
	CPUCount        int             `json:"cpuCount"`
	MemoryMB        int             `json:"memoryMB"`
	StartedAt       time.Time       `json:"startedAt"`
	Metadata        json.RawMessage `json:"metadata,omitempty"`
	MetadataOmitted bool            `json:"metadataOmitted,omitempty"`
}

// Enqueue is the step that puts an event in the queue.
func Enqueue(event sandbox.Event) store.Step {
	sb := event.Sandbox
	data := subject{
		SandboxID: sb.ID, TeamID: sb.TeamID, TemplateID: sb.TemplateID, Sequence: sb.Version, Reason: event.Reason,
		CPUCount: sb.Resources.CPUs, MemoryMB: sb.Resources.MemoryMiB, StartedAt: sb.StartedAt,
	}
	// Strings, numbers and the times of today always encode.
	if len(sb.Metadata) > 0 {
		data.Metadata, _ = json.Marshal(sb.Metadata)
	}
	if len(data.Metadata) > maxMetadata {
		data.Metadata, data.MetadataOmitted = nil, true
	}
	body, _ := json.Marshal(message{Type: event.Type, Timestamp: event.At, Data: data})
	return store.QueueEvent(store.QueuedEvent{SandboxID: sb.ID, Version: sb.Version, Body: string(body)})
}

func parseSecret(secret string) ([]byte, error) {
	encoded, marked := strings.CutPrefix(secret, secretPrefix)
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !marked || err != nil || len(key) < minSecretBytes {
		return nil, errors.New("the webhook's secret must be whsec_ and at least 24 bytes in base64; for one, run: echo whsec_$(openssl rand -base64 32)")
	}
	return key, nil
}

func signedHeader(key []byte, event store.QueuedEvent) http.Header {
	id, now := fmt.Sprintf("evt_%s_%d", event.SandboxID, event.Version), strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + now + "." + event.Body))
	return http.Header{
		"Content-Type":      {"application/json"},
		"User-Agent":        {"Hutch"},
		"Webhook-Id":        {id},
		"Webhook-Timestamp": {now},
		"Webhook-Signature": {"v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}
}
