package gateway

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"80-" + strings.Repeat("A", 20) + ".example", "01-prod.example.com", "-."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, host string) {
		if id, port, ok := address(&http.Request{Host: host}); ok && !strings.HasPrefix(strings.ToLower(host), port+"-"+id+".") {
			t.Errorf("%q names port %q of %q", host, port, id)
		}
	})
}

func FuzzSignatureNeedsTheToken(f *testing.F) {
	for _, seed := range []string{"path=a&signature=", "signature=v1_&signature_expiration=-1", "signature=%zz;path"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		if parseSignedURL(&http.Request{URL: &url.URL{RawQuery: query}}).signedWith("token") {
			t.Errorf("%q passes as signed", query)
		}
	})
}
