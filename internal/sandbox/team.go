package sandbox

import "time"

// Team owns sandboxes, templates, volumes and secrets, and sees no others.
type Team struct {
	ID string
	// Name is unique, and qualifies template names.
	Name      string
	Quota     Quota
	CreatedAt time.Time
}

// Quota limits a team. Zero means no limit.
type Quota struct {
	// Running counts the sandboxes that are not paused.
	Running int `json:"running,omitempty"`
	// Total counts paused ones too.
	Total int `json:"total,omitempty"`
	// Lifetime is how long a sandbox may run from a create or a resume.
	Lifetime time.Duration `json:"lifetime_ns,omitempty"`
}

// Key is what is kept of an API key.
type Key struct {
	ID     string
	TeamID string
	Name   string
	// Hash identifies the key; Hint is enough of it for a person to tell keys apart.
	Hash      string
	Hint      string
	CreatedAt time.Time
}
