package sandbox

import (
	"path"
	"regexp"
	"strings"
	"time"
)

// Settings are what a user chooses at create.
type Settings struct {
	// Timeout is the first lifetime.
	Timeout   time.Duration     `json:"timeout_ns"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	Lifecycle Lifecycle         `json:"lifecycle,omitzero"`
	Network   Network           `json:"network,omitzero"`
	// Identities are the tokens that header rules may refer to, by name.
	Identities map[string]Identity `json:"identities,omitempty"`
	Mounts     []Mount             `json:"mounts,omitempty"`
}

// Lifecycle says what happens at the deadline. The zero value kills the sandbox.
type Lifecycle struct {
	AutoPause bool `json:"auto_pause,omitempty"`
	// FilesOnly makes that pause drop memory.
	FilesOnly  bool `json:"files_only,omitempty"`
	AutoResume bool `json:"auto_resume,omitempty"`
}

// Mount puts a volume at a path.
type Mount struct {
	// VolumeID is looked up from Name when the sandbox is created.
	VolumeID string `json:"volume"`
	Name     string `json:"name"`
	Path     string `json:"path"`
}

// Validate checks all but the network settings, which their policy checks.
func (s *Settings) Validate() error {
	if err := ValidateTimeout(s.Timeout); err != nil {
		return err
	}
	for name, value := range s.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return Errorf(ErrInvalid, "%q cannot be the name of an environment variable", name)
		}
		if strings.Contains(value, "\x00") {
			return Errorf(ErrInvalid, "the environment variable %q holds a NUL character", name)
		}
	}
	if err := s.Lifecycle.validate(); err != nil {
		return err
	}
	return validateMounts(s.Mounts)
}

// ValidateTimeout refuses a lifetime that makes no sense.
func ValidateTimeout(timeout time.Duration) error {
	if timeout < 0 {
		return Errorf(ErrInvalid, "the timeout cannot be negative")
	}
	return nil
}

func (l Lifecycle) validate() error {
	switch {
	case l.FilesOnly && !l.AutoPause:
		return Errorf(ErrInvalid, "dropping memory at the timeout needs auto-pause")
	case l.AutoResume && !l.AutoPause:
		return Errorf(ErrInvalid, "auto-resume needs auto-pause")
	case l.AutoResume && l.FilesOnly:
		return Errorf(ErrInvalid, "auto-resume needs a pause that keeps memory")
	}
	return nil
}

const maxMounts = 32

// reservedPath matches the places that a sandbox needs for itself.
var reservedPath = regexp.MustCompile(`^/(proc|sys|dev|\.hutch[^/]*)(/|$)`)

func validateMounts(mounts []Mount) error {
	if len(mounts) > maxMounts {
		return Errorf(ErrInvalid, "a sandbox can have at most %d volume mounts", maxMounts)
	}
	taken := make(map[string]bool, len(mounts))
	for _, m := range mounts {
		if !path.IsAbs(m.Path) || path.Clean(m.Path) != m.Path || m.Path == "/" || strings.Contains(m.Path, "\x00") {
			return Errorf(ErrInvalid, "the mount path %q must be absolute, clean and not the root", m.Path)
		}
		if reservedPath.MatchString(m.Path) {
			return Errorf(ErrInvalid, "the mount path %q is reserved for the system", m.Path)
		}
		if taken[m.Path] {
			return Errorf(ErrInvalid, "the mount path %q is used twice", m.Path)
		}
		taken[m.Path] = true
	}
	return nil
}
