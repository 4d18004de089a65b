package sandbox

import (
	"regexp"
	"strings"
	"sync"
	"time"
)

// DefaultTag is the tag of a reference that names none.
const DefaultTag = "default"

// Template is a named series of builds. A snapshot is a template whose builds
// were saved from sandboxes.
type Template struct {
	ID string
	// TeamID and TeamName are empty for a built-in template, which every team sees.
	TeamID   string
	TeamName string
	// Name is empty for an unnamed snapshot.
	Name      string
	Public    bool
	CreatedAt time.Time
}

// FullName is team/name, the bare name of a built-in template, or empty.
func (t *Template) FullName() string {
	if t.TeamName == "" || t.Name == "" {
		return t.Name
	}
	return t.TeamName + "/" + t.Name
}

// BuildStatus is how far a build has come.
type BuildStatus string

// The statuses of a build.
const (
	BuildWaiting  BuildStatus = "waiting"
	BuildBuilding BuildStatus = "building"
	BuildReady    BuildStatus = "ready"
	BuildFailed   BuildStatus = "error"
)

// Build is what sandboxes are created from.
type Build struct {
	// ID is a UUID.
	ID         string
	TemplateID string
	Status     BuildStatus
	Source     Source
	// SandboxID is the sandbox that a snapshot was saved from, and otherwise empty.
	SandboxID string
	BuildSpec
	CreatedAt time.Time
}

// BuildSpec is the part of a build that no query looks into.
type BuildSpec struct {
	Resources    Resources `json:"resources"`
	Defaults     Defaults  `json:"defaults"`
	StartCommand string    `json:"start_command,omitempty"`
	ReadyCommand string    `json:"ready_command,omitempty"`
	// Tags move to the build when it is ready.
	Tags []string `json:"tags,omitempty"`
	// FailedStep and Failure explain BuildFailed.
	FailedStep string `json:"failed_step,omitempty"`
	Failure    string `json:"failure,omitempty"`
	// FinishedAt is zero where it was not recorded, as for a snapshot.
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// Snapshot is a tagged build that was saved from a sandbox.
type Snapshot struct {
	Template  Template
	Tag       string
	BuildID   string
	SandboxID string
	CreatedAt time.Time
}

// ID is a reference from which sandboxes can be created.
func (s *Snapshot) ID() string {
	if s.Template.Name == "" {
		return s.Template.ID + ":" + s.Tag
	}
	return s.Template.FullName() + ":" + s.Tag
}

// Names holds the ID of a named snapshot, and nothing for an unnamed one.
func (s *Snapshot) Names() []string {
	if s.Template.Name == "" {
		return []string{}
	}
	return []string{s.ID()}
}

// Ref is a reference to a template: [team/]name[:tag].
type Ref struct {
	Team string
	// Name may also be a template's id.
	Name string
	// Tag may also be a build's id. It is empty if the reference had none.
	Tag string
}

// Its long repeats would slow the start of every command.
var refPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:([^/:]{1,128})/)?([a-z0-9_-]{1,128})(?::([a-z0-9_.-]{1,128}))?$`)
})

// ParseRef parses a reference, ignoring the case of its name and tag.
func ParseRef(text string) (Ref, error) {
	m := refPattern().FindStringSubmatch(strings.ToLower(text))
	if m == nil {
		return Ref{}, Errorf(ErrInvalid,
			"%.200q is not a template reference: use [team/]name[:tag], of up to 128 letters, digits, '-' and '_' each (a tag may also hold '.')", text)
	}
	return Ref{Team: m[1], Name: m[2], Tag: m[3]}, nil
}

// TagOrDefault is the tag that the reference means.
func (r Ref) TagOrDefault() string {
	if r.Tag == "" {
		return DefaultTag
	}
	return r.Tag
}

func (r Ref) String() string {
	text := r.Name
	if r.Team != "" {
		text = r.Team + "/" + text
	}
	if r.Tag != "" {
		text += ":" + r.Tag
	}
	return text
}
