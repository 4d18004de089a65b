package api

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"hutch/internal/gen/sandboxesapi"
)

func FuzzMetadataFilter(f *testing.F) {
	f.Add("a b", "c&d")
	f.Add("%2=", "+é%")
	f.Add("", "")
	f.Fuzz(func(t *testing.T, key, value string) {
		_, _ = parseMetadataFilter(key + "=" + value)

		sent := url.Values{url.QueryEscape(key): {url.QueryEscape(value)}, "other" + url.QueryEscape(key): {"1"}}.Encode()
		got, err := parseMetadataFilter(sent)
		if want := map[string]string{key: value, "other" + key: "1"}; err != nil || !maps.Equal(got, want) {
			t.Errorf("%s gave %q, %v", sent, got, err)
		}
	})
}

func FuzzCreateBody(f *testing.F) {
	for _, seed := range []string{
		"", "null", "[", "\uFEFF{}", `{"templateID":"base","timeout":9223372036854775807}`,
		`{"templateID":"base","autoPause":true,"autoResume":{"enabled":true},"metadata":{"a":"b"},"mcp":{"x":[]}}`,
		`{"templateID":"base","network":{"allowOut":["a.test"],"rules":{"a.test":[{}]}},"iam":null,"volumeMounts":[{}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(data))
		var body sandboxesapi.CreateRequest
		if readJSON(w, r, &body) {
			settings, err := parseSettings(&body, defaultTimeout)
			if err == nil {
				if settings.Timeout < 0 {
					t.Errorf("the timeout overflowed to %v", settings.Timeout)
				}
				return
			}
			writeError(w, r, err)
		}
		var refusal sandboxesapi.Error
		err := json.Unmarshal(w.Body.Bytes(), &refusal)
		if err != nil || refusal.Code != w.Code || refusal.Message == "" || w.Code == http.StatusInternalServerError {
			t.Errorf("refused with %d %s", w.Code, w.Body)
		}
	})
}
