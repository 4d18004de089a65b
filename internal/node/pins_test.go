package node

import (
	"testing"

	"hutch/internal/blob"
)

func TestCollectionSparesWhatWasPinnedMeanwhile(t *testing.T) {
	var p pins
	p.hold(blob.Base{Image: "held"})
	p.hold(blob.Base{Image: "released before"})()
	releaseDuring := p.hold(blob.Base{Image: "released during"})

	removeUnused, end := p.watch()
	defer end()
	releaseDuring()
	p.hold(blob.Base{Runtime: "passed through"})()

	for key, want := range map[string]bool{"held": false, "released during": false, "passed through": false, "released before": true, "unknown": true} {
		removed := false
		if err := removeUnused(key, func() error { removed = true; return nil }); err != nil || removed != want {
			t.Errorf("%s: removed %t, %v", key, removed, err)
		}
	}
}
