package gateway

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"hutch/internal/gen/hutchv1"
)

// Decoding never makes more items than were counted.
func FuzzCountItems(f *testing.F) {
	config := &hutchv1.ProcessConfig{Args: []string{"", "a"}, Env: map[string]string{"a": "", "b": "c"}}
	f.Add(wire(&hutchv1.ListProcessesResponse{Processes: []*hutchv1.ProcessInfo{{}, {Config: config}}}))
	f.Fuzz(func(t *testing.T, sent []byte) {
		var list hutchv1.ListProcessesResponse
		counted := countItems(sent, list.ProtoReflect().Descriptor())
		// What was made before a failure takes memory too.
		_ = proto.Unmarshal(sent, &list)
		made := 0
		for _, process := range list.GetProcesses() {
			made += 1 + len(process.GetConfig().GetArgs()) + len(process.GetConfig().GetEnv())
		}
		if made > counted {
			t.Errorf("%x made %d items, and %d were counted", sent, made, counted)
		}
	})
}
