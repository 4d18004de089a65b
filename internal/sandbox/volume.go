package sandbox

import (
	"regexp"
	"time"
)

// Volume is a tree of files that outlives sandboxes, and that they can share.
type Volume struct {
	ID, TeamID, Name string
	// Home names the node, or the storage that nodes share, that holds its files.
	Home string
	// NodeID names the node that last used it. Only one at a time can.
	NodeID    string
	CreatedAt time.Time
}

var validVolumeName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,128}$`)

// ValidateVolumeName refuses a name that E2B would.
func ValidateVolumeName(name string) error {
	if !validVolumeName.MatchString(name) {
		return Errorf(ErrInvalid, "a volume's name must be 1 to 128 letters, digits, hyphens and underscores")
	}
	return nil
}
