package test

import (
	"net/http"
	"testing"

	"hutch/test/harness"
)

func TestVisitorsCannotLockTheOwnerOut(t *testing.T) {
	t.Parallel()
	const limit = 3
	box := harness.Start(t, harness.Options{Args: []string{"--max-sandbox-requests=3"}}).Create(t, nil)
	box.Run(t, `truncate -s 1G large; python3 -m http.server 8000 >/dev/null 2>&1 &
		until curl --silent --head 127.0.0.1:8000; do sleep 0.1; done`)
	for range limit {
		unread, err := box.Server.HTTP.Do(box.Request(t, http.MethodGet, "/large", nil, "E2b-Sandbox-Port", "8000"))
		noError(t, err)
		t.Cleanup(func() { _ = unread.Body.Close() })
	}
	box.Envd(t, http.MethodGet, "/", nil, "E2b-Sandbox-Port", "8000").WantError(http.StatusTooManyRequests, "3 requests open")
	box.Run(t, "true")
}
