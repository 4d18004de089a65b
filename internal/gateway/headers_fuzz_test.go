package gateway

import (
	"net/http"
	"strings"
	"testing"
)

func FuzzAcceptEncoding(f *testing.F) {
	for _, seed := range []string{"", "GZIP", "gzip, br", "identity;q=0, *", "*;q=0.0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		compress, err := wantsGzip(header)
		if squeezed := strings.ToLower(strings.ReplaceAll(header, " ", "")); compress && !strings.Contains(squeezed, "gzip") && !strings.Contains(squeezed, "*") ||
			err != nil && !strings.Contains(squeezed, "q=0") {
			t.Errorf("%q gave %v, %v", header, compress, err)
		}
		if compress, _ := wantsGzip(header + ",gzip;q=0"); compress {
			t.Errorf("after %q, a refusal of gzip is ignored", header)
		}
	})
}

func FuzzUploadMetadata(f *testing.F) {
	f.Add("Key", "value")
	f.Add("", "é\n")
	f.Fuzz(func(t *testing.T, key, value string) {
		metadata, err := metadataOf(http.Header{"X-Metadata-" + key: {value}, "X-Other": {"a"}})
		if err != nil {
			return
		}
		name := strings.ToLower(key)
		if len(metadata) != 1 || metadata[name] != value || name == "" || len(name) > maxMetadataKey || len(name+value) > maxMetadata ||
			strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("%q: %q gave %q", key, value, metadata)
		}
	})
}
