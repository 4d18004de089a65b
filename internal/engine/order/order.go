// Package order is the contract between the server and hutch-engine.
//
// Saved state is opened by the engine build that wrote it, which may be years
// older than the server. So the contract is small and only ever gains fields,
// and every runsc flag is chosen on the engine's side of it.
//
// The server runs "hutch-engine <verb>" in a guest's directory, with an Order
// as JSON on standard input. A failure is text on ResultFD.
package order

// The verbs. Each may be repeated after a crash of its caller, except Start.
const (
	// Start boots or restores a guest, which inherits standard output.
	Start = "guest-start"
	// Save writes a guest's state into the directory Order.State.
	Save = "guest-save"
	// Thaw undoes Order.Freeze.
	Thaw = "guest-thaw"
	// Export writes the guest's writable layer to standard output, as a tar.
	Export = "guest-export"
)

// ResultFD is where the engine explains a failure.
const ResultFD = 3

// CrashFile, in a guest's directory, gets the last words of its kernel.
const CrashFile = "crash.log"

// Where a guest finds Order.Programs and Order.Shared.
const (
	ProgramsMount = "/.hutch"
	SharedMount   = "/.hutch-volumes"
)

// KernelPrefix starts the lines that the guest's kernel adds to its output.
const KernelPrefix = "kernel: "

// Order holds the arguments of every verb. Paths are the host's.
type Order struct {
	Image     string `json:"image,omitempty"`
	Programs  string `json:"programs,omitempty"`
	Shared    string `json:"shared,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Limits    Limits `json:"limits,omitzero"`

	// State is the directory to save to or start from. Without it, Start boots the image.
	State string `json:"state,omitempty"`
	// Memory says that memory is saved or restored along with the files.
	Memory bool `json:"memory,omitempty"`
	// Rebootable makes a state with memory good for a start without it too.
	Rebootable bool `json:"rebootable,omitempty"`
	// Freeze leaves the guest stopped after Save, whether or not that succeeds.
	Freeze bool `json:"freeze,omitempty"`
}

// Limits are what one guest may use.
type Limits struct {
	CPUs        int   `json:"cpus"`
	MemoryBytes int64 `json:"memory_bytes"`
	DiskBytes   int64 `json:"disk_bytes"`
	// Tasks counts processes and threads.
	Tasks int `json:"tasks"`
}

// SpareTasks is how many commands the agent may start past Limits.Tasks.
const SpareTasks = 64
