package sandbox

import "time"

// Secret describes a value that header rules may use and nobody can read back.
type Secret struct {
	ID, TeamID, Name string
	// Version is 1 at first, and rises with every new value.
	Version              int64
	Metadata             map[string]string
	CreatedAt, UpdatedAt time.Time
}
