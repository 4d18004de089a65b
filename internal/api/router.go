package api

import (
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

// e2bPrefixes begin the routes of E2B's API. One of those that nothing serves
// answers 501, because a client would take 404 to mean that its sandbox is gone.
var e2bPrefixes = []string{
	"default-templates", "sandboxes", "secrets", "snapshots", "teams", "templates",
	"unstable", "v2", "v3", "volumecontent", "volumes",
}

// router finds the handler of a request. http.ServeMux refuses two patterns that
// overlap, as /templates/aliases/{alias} and /templates/{id}/tags do, so there
// is one for each count of leading literal segments, and the highest count wins.
type router struct {
	byLiterals []*http.ServeMux
}

func (rt *router) handle(pattern string, handler http.HandlerFunc) {
	head, _, _ := strings.Cut(pattern+"/", "{")
	literals := strings.Count(head, "/") - 1
	for len(rt.byLiterals) <= literals {
		rt.byLiterals = append(rt.byLiterals, http.NewServeMux())
	}
	rt.byLiterals[literals].HandleFunc(pattern, handler)
}

func (rt *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !isURLText(r) {
		writeError(w, r, failure(http.StatusBadRequest, "the URL holds a NUL or is not UTF-8"))
		return
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	isE2B := slices.Contains(e2bPrefixes, first)
	if isE2B && allowBrowsers(w, r) {
		return
	}
	for _, mux := range slices.Backward(rt.byLiterals) {
		if _, pattern := mux.Handler(r); pattern != "" {
			callOf(r).Route = pattern
			mux.ServeHTTP(w, r)
			return
		}
	}
	if isE2B {
		writeError(w, r, notImplemented(r.Method+" "+r.URL.Path))
		return
	}
	writeError(w, r, failure(http.StatusNotFound, "there is no route %s %s", r.Method, r.URL.Path))
}

func isURLText(r *http.Request) bool {
	for _, values := range r.URL.Query() {
		if !isText(strings.Join(values, " ")) {
			return false
		}
	}
	return isText(r.URL.Path)
}

// isText reports whether every database can be asked about s.
func isText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsRune(s, 0)
}

// routes is what generated code registers its handlers with.
type routes struct {
	*router
	guard func(pattern string, next http.HandlerFunc) http.HandlerFunc
}

func (rs routes) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	rs.handle(pattern, rs.guard(pattern, handler))
}
