//go:build soak

package test

import (
	"testing"

	"hutch/test/harness"
)

// TestSoakFiles is at the default limit: 1 GiB up, and 3 GiB down.
func TestSoakFiles(t *testing.T) {
	box := harness.Start(t, harness.Options{}).Create(t, nil)
	checkFlatMemory(t, box, 1<<30)
	checkUploadLimit(t, box, 1<<30)
}
