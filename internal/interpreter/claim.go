package interpreter

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// A claim says which sandbox the guest now is.
type claim struct {
	// Serial is sent back once the claim is in force. The agent holds up the
	// create, resume or fork until then, so no cell can come before its claim.
	Serial    byte   `json:"serial"`
	SandboxID string `json:"sandbox_id"`
	// Env is the whole environment of a new kernel, as NAME=value.
	Env []string `json:"env"`
}

func (s *server) takeClaim(claims *json.Decoder, agent io.Writer) error {
	var next claim
	if err := claims.Decode(&next); err != nil {
		return fmt.Errorf("reading a claim: %w", err)
	}
	// Cells are UTF-8, which R and bash misread with no locale. A later entry wins.
	next.Env = append([]string{"LANG=C.UTF-8"}, next.Env...)
	s.claim.Store(&next)
	if _, err := agent.Write([]byte{next.Serial}); err != nil {
		return fmt.Errorf("confirming a claim: %w", err)
	}
	// A cell would see to this itself, but now it overlaps the caller's round trip.
	for _, c := range s.contexts.list() {
		go c.catchUpIfIdle()
	}
	return nil
}

// A change is what a running kernel must do to follow a new claim.
type change struct {
	// Reseed is set in a copy of the guest, and not after a plain resume.
	Reseed bool              `json:"reseed"`
	Set    map[string]string `json:"set"`
	Unset  []string          `json:"unset"`
}

// changeTo leaves alone the variables that both claims agree on, since a cell
// may have set them since. It is nil if there is nothing to do.
func (c *claim) changeTo(next *claim) *change {
	if c == next {
		return nil
	}
	diff := &change{Reseed: c.SandboxID != next.SandboxID, Set: next.variables(), Unset: []string{}}
	for name, old := range c.variables() {
		if value, kept := diff.Set[name]; !kept {
			diff.Unset = append(diff.Unset, name)
		} else if value == old {
			delete(diff.Set, name)
		}
	}
	if !diff.Reseed && len(diff.Set)+len(diff.Unset) == 0 {
		return nil
	}
	return diff
}

func (c *claim) variables() map[string]string {
	variables := make(map[string]string, len(c.Env))
	for _, entry := range c.Env {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}
