package sandbox

import "time"

// EventType names a change in a sandbox's life that its user can see.
type EventType string

// The types of events. Receivers of webhooks know them by these names.
const (
	EventCreated EventType = "sandbox.created"
	EventPaused  EventType = "sandbox.paused"
	EventResumed EventType = "sandbox.resumed"
	EventKilled  EventType = "sandbox.killed"
	EventLost    EventType = "sandbox.lost"
)

// AtTimeout is the reason for a pause or a kill that came once the deadline had passed.
const AtTimeout = "timeout"

// Event is one change of a sandbox's State.
type Event struct {
	Type EventType
	// Reason is AtTimeout, a Suspension, or empty.
	Reason string
	At     time.Time
	// Sandbox is the record that the change left. Its Version orders its events.
	Sandbox *Sandbox
}
