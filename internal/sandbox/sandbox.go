// Package sandbox holds Hutch's domain types and errors. It knows no wire format
// and does no I/O.
//
// Types with JSON tags are stored that way, so a tag never changes.
package sandbox

import (
	"maps"
	"slices"
	"time"
)

// Phase is where a sandbox is in its life. Running, Paused and Suspended last;
// each of the others records an intent that any server can finish.
type Phase string

// The phases of a sandbox.
const (
	Starting    Phase = "starting"
	Running     Phase = "running"
	Copying     Phase = "copying"     // being saved for a snapshot or a fork
	Configuring Phase = "configuring" // being given a new network policy
	Pausing     Phase = "pausing"     // being saved
	Stopping    Phase = "stopping"    // saved, and its frozen run is being stopped
	Paused      Phase = "paused"
	Suspended   Phase = "suspended" // paused by Hutch: it keeps its deadline, and any use wakes it
	Resuming    Phase = "resuming"
	Killing     Phase = "killing"
)

// Settled reports whether no transition is under way.
func (p Phase) Settled() bool { return p == Running || p == Paused || p == Suspended }

// State is what users are told of a sandbox's phase.
type State string

// The states of a sandbox.
const (
	StateRunning State = "running"
	StatePaused  State = "paused"
)

// Serving reports whether the sandbox's run is one that requests may go to.
func (p Phase) Serving() bool { return p == Running || p == Copying || p == Configuring }

// AtRest reports whether the sandbox is known to have no run.
func (p Phase) AtRest() bool { return p == Paused || p == Suspended }

// State is empty for a sandbox that users see not yet or no longer.
func (p Phase) State() State {
	switch p {
	case Running, Copying, Configuring, Pausing:
		return StateRunning
	case Stopping, Paused, Suspended, Resuming:
		return StatePaused
	default:
		return ""
	}
}

// Suspension is why Hutch paused a sandbox that its user expects to be running.
type Suspension string

// The reasons for a suspension.
const (
	ForPressure Suspension = "pressure"
	ForShutdown Suspension = "shutdown"
	// ForMove is on the way to another node. Users see the sandbox as running throughout.
	ForMove Suspension = "move"
)

// Sandbox is the record of one sandbox. Values are shared, so never change one
// that you were given.
type Sandbox struct {
	ID         string
	TeamID     string
	TemplateID string
	Spec

	Phase Phase
	// StartedAt is when it was created or last resumed.
	StartedAt time.Time
	// Deadline is zero while it is Paused. When it starts or resumes, StartedAt and
	// Deadline move on together, so that its lifetime counts from when it answers.
	Deadline time.Time
	// PausedAt is when Saved was made.
	PausedAt time.Time

	// Hidden sandboxes run template builds. No user sees them.
	Hidden bool
	// NodeID and Run name its latest start.
	NodeID string
	Run    int64
	// FormerNodes are the last few that it ran on before, which hold its earlier log.
	FormerNodes []string
	// Origin is what the run starts from, while Starting or Resuming.
	Origin Source
	// Saved is the state of its last pause. It stays until a newer one is durable.
	Saved SavedState
	// Pending is the state being written, while Pausing or Copying.
	Pending    SavedState
	Suspension Suspension
	// Version rises with every change, each of which is a compare-and-swap on it.
	Version int64
	// Owner is the server instance that made the last change, and is empty if that
	// one has left the transition to others.
	Owner string
}

// State is what users are told of the sandbox's phase.
func (s *Sandbox) State() State {
	if s.Moving() {
		return StateRunning
	}
	return s.Phase.State()
}

// Moving reports whether the sandbox is on its way to another node.
func (s *Sandbox) Moving() bool { return s.Suspension == ForMove && s.Phase != Killing }

// Nodes are all that may hold some of its log, the latest last.
func (s *Sandbox) Nodes() []string { return append(slices.Clone(s.FormerNodes), s.NodeID) }

// EndAt is a running sandbox's deadline, or when a paused one was paused.
func (s *Sandbox) EndAt() time.Time {
	if s.State() == StatePaused {
		return s.PausedAt
	}
	return s.Deadline
}

// WakesOnTraffic reports whether a request to the sandbox resumes it from a pause.
func (s *Sandbox) WakesOnTraffic() bool {
	return s.Suspension != "" || s.Lifecycle.AutoResume && s.Saved.Memory
}

// Spec is what a sandbox was asked to be. A fork inherits it.
type Spec struct {
	Settings
	// Alias is the template's name, if it has one.
	Alias     string    `json:"alias,omitempty"`
	BuildID   string    `json:"build,omitempty"`
	Resources Resources `json:"resources"`
	Defaults  Defaults  `json:"defaults"`
}

// Environment is the template's variables, overridden by those given at create.
func (s *Spec) Environment() map[string]string {
	env := make(map[string]string, len(s.Defaults.Env)+len(s.Env))
	maps.Copy(env, s.Defaults.Env)
	maps.Copy(env, s.Env)
	return env
}

// Source is what a guest begins as: a saved state if one is named, else an image.
type Source struct {
	Image string
	State string
	// Reboot boots afresh on the state's files, even if it holds memory.
	Reboot bool
}

// SavedState names a checkpoint. The zero value is none.
type SavedState struct {
	ID string
	// Memory is false if it holds files only.
	Memory bool
}

// Resources are a sandbox's limits.
type Resources struct {
	CPUs      int `json:"cpus"`
	MemoryMiB int `json:"memory_mib"`
	DiskMiB   int `json:"disk_mib"`
}

// DefaultResources apply where a template sets no others.
var DefaultResources = Resources{CPUs: 2, MemoryMiB: 1024, DiskMiB: 5120}

// Defaults are what a template gives to the processes of its sandboxes.
type Defaults struct {
	User string `json:"user,omitempty"`
	// Workdir is empty for the account's home.
	Workdir string            `json:"workdir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}
