// Package dashboard serves the web page. The page is static and calls the public
// APIs, so this package holds no state and checks no credential.
//
// Pages from sandboxes' ports may be of the same site as this one. So the
// credential is never a cookie, and nothing here can be framed, scripted from
// another window, or taken from a cache that such a page can write to.
package dashboard

import (
	"bytes"
	"cmp"
	"embed"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// Path is where the page is.
const Path = "/dashboard/"

//go:embed static
var static embed.FS

type file struct{ plain, gzipped []byte }

// files is shared by all replies, so that a stranger who reads slowly holds no memory.
var files = sync.OnceValue(func() map[string]file {
	all := map[string]file{}
	_ = fs.WalkDir(static, "static", func(name string, _ fs.DirEntry, _ error) error {
		if plain, err := static.ReadFile(name); err == nil {
			var gzipped bytes.Buffer
			compressor := gzip.NewWriter(&gzipped)
			_, _ = compressor.Write(plain)
			_ = compressor.Close()
			all[name] = file{plain, gzipped.Bytes()}
		}
		return nil
	})
	return all
})

var headers = map[string]string{
	// With no Trusted Types policy, no string can become markup. xterm.js needs inline styles.
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; " +
		"img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; trusted-types 'none'",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Origin-Agent-Cluster":         "?1",
	"Referrer-Policy":              "no-referrer",
	"X-Content-Type-Options":       "nosniff",
	"Cache-Control":                "no-store",
}

// Handler serves the page, leads a browser to it from the root, and gives all
// other requests to api.
func Handler(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			api.ServeHTTP(w, r)
		case r.URL.Path == "/", r.URL.Path+"/" == Path:
			http.Redirect(w, r, Path, http.StatusFound)
		case strings.HasPrefix(r.URL.Path, Path):
			serveFile(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	})
}

// serveFile never answers 304, as http.FileServer would. A guest can answer for
// these URLs too, by routing headers, and a 304 would vouch for a cached copy of that.
func serveFile(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, Path)
	if name == "" {
		name = "index.html"
	}
	for header, value := range headers {
		w.Header().Set(header, value)
	}
	found, ok := files()["static/"+name]
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", cmp.Or(mime.TypeByExtension(path.Ext(name)), http.DetectContentType(found.plain)))
	content := found.plain
	if w.Header().Set("Vary", "Accept-Encoding"); strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		content = found.gzipped
	}
	_, _ = w.Write(content) //nolint:gosec // The bytes are embedded ones.
}
