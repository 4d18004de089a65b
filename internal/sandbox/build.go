package sandbox

import (
	"log/slog"
	"time"
)

// BuildLogEntry is a line of a build's log.
type BuildLogEntry struct {
	Time  time.Time
	Level slog.Level
	// Step is "base", a step's number from 1, or "finalize".
	Step    string
	Message string
}

// Stage is what a build has made so far.
type Stage struct {
	Source   Source
	Defaults Defaults
}

// Tag names a build within its template.
type Tag struct {
	Name      string
	BuildID   string
	CreatedAt time.Time
}

// TemplateSummary is a template as a list shows it.
type TemplateSummary struct {
	Template
	// Build is the one with the default tag, or else the newest.
	Build      Build
	BuildCount int
	UpdatedAt  time.Time
}

// TaggedBuild is a build with the tags that name it now.
type TaggedBuild struct {
	*Build
	CurrentTags []string
}

// TemplateDetail is a template with what its builds add up to.
type TemplateDetail struct {
	*Template
	// Default is nil if no build has the default tag.
	Default *TaggedBuild
	// Status is that of the newest build that has the default tag or was to get it.
	Status     BuildStatus
	BuildCount int
	UpdatedAt  time.Time
}
