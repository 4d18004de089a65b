// Package order is the contract between the server and hutch-engine.
//
// Saved state is opened by the engine build that wrote it, which may be years
// older than the server. So the contract is small and only ever gains fields,
// and all that is particular to one version of gVisor lies on the engine's side.
//
// The server starts hutch-engine with no arguments, as the first process of new
// namespaces. That process is the guest's kernel for as long as the guest lives.
// Its standard output is the guest's, and its last words go to standard error.
// It takes orders on ListenerFD, a SOCK_SEQPACKET socket, one to a connection and
// one at a time. Each packet is JSON:
//
//	server: Order
//	engine: Reply with Wants, any number of times, each answered by a Grant
//	engine: Reply without Wants
//
// Linux can report the end of such a connection just ahead of its last packet, so
// both sides read once more after an end.
//
// A grant holds files and never a directory, so that a guest which took over its
// kernel could reach nothing else. Those that guests share come from a read-only mount.
package order

import "net/netip"

// BuildFD is the directory of the engine's build, in which it may keep a cache.
const BuildFD = 3

// ListenerFD is so high that the process is born with a large table of
// descriptors. Growing it later would wait for the kernel's RCU, some 10 ms.
const ListenerFD = 511

// MaxPacket bounds a packet, and MaxFiles the files of a Grant.
const (
	MaxPacket = 16 << 10
	MaxFiles  = 32
)

// The verbs. Start comes first and only once. The others may be repeated.
const (
	// Start boots or restores the guest.
	Start = "start"
	// Save writes the guest's state.
	Save = "save"
	// Thaw undoes Order.Freeze.
	Thaw = "thaw"
	// Export writes the guest's writable layer to OutputFile, as a tar.
	Export = "export"
	// Connect passes the agent a connection: a non-blocking stream socket, which comes
	// with the order's own packet. Nobody waits for the reply.
	Connect = "connect"
)

// The files that an engine can want.
const (
	// ImageFile is the root file system, in EROFS.
	ImageFile = "image"
	// ProgramsFile is what the guest finds at ProgramsMount, in EROFS.
	ProgramsFile = "programs"
	// DiskFile is empty, and is to hold the guest's writable layer.
	DiskFile = "disk"
	// LinkFile is a packet socket with virtio headers, on the guest's link.
	LinkFile   = "link"
	OutputFile = "output"
	// WeightFile takes one of Order.Weights, which ranks the guest for the host's processors.
	WeightFile = "weight"
	// StatePrefix, with lower-case letters, digits and underscores after it, names
	// a file of the state: a new one for Save, and for Start one that Save wrote.
	StatePrefix = "state/"
	// PackPrefix starts the names of the files of a state that later states can share.
	PackPrefix = StatePrefix + "pack_"
)

// BellFD is the agent's eventfd, which its kernel signals for each Connect.
const BellFD = 63

// ProgramsMount is where a guest finds the agent.
const ProgramsMount = "/.hutch"

// VolumeType is the type of file system that mounts a volume. Its source is the
// name of a directory in Order.Shared.
const VolumeType = "hutchvolume"

// KernelPrefix starts the lines that the guest's kernel adds to its output.
const KernelPrefix = "kernel: "

// Order holds the arguments of every verb.
type Order struct {
	Verb string `json:"verb"`

	// Shared is the host's directory under which the guest's volumes are mounted.
	Shared  string  `json:"shared,omitempty"`
	Link    Link    `json:"link,omitzero"`
	Limits  Limits  `json:"limits,omitzero"`
	CPU     CPU     `json:"cpu,omitzero"`
	Weights Weights `json:"weights,omitzero"`

	// Memory says that memory is saved or restored along with the files.
	Memory bool `json:"memory,omitempty"`
	// Rebootable makes a state with memory good for a start without it too.
	Rebootable bool `json:"rebootable,omitempty"`
	// Freeze leaves the guest stopped after Save, whether or not that succeeds.
	Freeze bool `json:"freeze,omitempty"`
	// Packs gives the sizes of the files of earlier states that a Save may keep, by name.
	Packs map[string]int64 `json:"packs,omitempty"`
}

// Reply asks for files, or ends an order.
type Reply struct {
	Wants []string `json:"wants,omitempty"`
	Error string   `json:"error,omitempty"`
	// Keeps names those of Order.Packs that are part of the new state.
	Keeps []string `json:"keeps,omitempty"`
	// DiskBytes is what a Start from the new state will write to DiskFile, if that is known.
	DiskBytes int64 `json:"disk_bytes,omitempty"`
	// Connects says, at the end of Start, that this build takes Connect.
	Connects bool `json:"connects,omitempty"`
}

// Grant names the files that come with it, in order. Those that do not exist are left out.
type Grant struct {
	Names []string `json:"names"`
}

// Link is the guest's end of its link.
type Link struct {
	Address    netip.Prefix `json:"address"`
	MAC        []byte       `json:"mac"`
	Gateway    netip.Addr   `json:"gateway"`
	GatewayMAC []byte       `json:"gateway_mac"`
	MTU        int          `json:"mtu"`
}

// CPU is the processor that a guest's memory may depend on.
type CPU struct {
	// Features are named as in /proc/cpuinfo. None means all of the host's.
	Features []string `json:"features,omitempty"`
	// Hide says that the host has other instructions, which programs must not find.
	Hide bool `json:"hide,omitempty"`
}

// Weights are for a guest that wants a processor all the time, and for any other.
type Weights struct {
	Busy  int `json:"busy"`
	Quiet int `json:"quiet"`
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
