package sandbox

import "time"

// Page asks for part of a list.
type Page struct {
	// Limit is zero for everything.
	Limit int
	// Token is what the previous page returned.
	Token string
}

// Filter selects a team's sandboxes. Zero fields select all.
type Filter struct {
	// Metadata pairs must all match.
	Metadata     map[string]string
	States       []State
	StartedAfter time.Time
	// Template is a reference.
	Template    string
	OldestFirst bool
}

// SnapshotFilter selects a team's snapshots. Zero fields select all.
type SnapshotFilter struct {
	SandboxID string
	// Name is a reference.
	Name string
}

// BuildFilter selects a template's builds. Zero fields select all.
type BuildFilter struct {
	Statuses []BuildStatus
	// Tags select the builds that they name now.
	Tags []string
}
