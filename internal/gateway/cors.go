package gateway

import (
	"net/http"
	"strings"
)

// Any origin may call: the credential is a header or a signature, which a browser
// never adds by itself.

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != ""
}

// asksForRouting reports whether a preflight is for a request with routing
// headers, which the preflight itself does not carry.
func asksForRouting(r *http.Request) bool {
	return strings.Contains(strings.ToLower(requestedHeaders(r)), "e2b-sandbox-id")
}

func requestedHeaders(r *http.Request) string {
	return strings.Join(r.Header.Values("Access-Control-Request-Headers"), ", ")
}

func answerPreflight(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", "*")
	h.Set("Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, PATCH, DELETE")
	h.Set("Access-Control-Allow-Headers", requestedHeaders(r))
	h.Set("Access-Control-Max-Age", "7200")
	h.Set("Vary", "Access-Control-Request-Headers")
	w.WriteHeader(http.StatusNoContent)
}

// allowOrigin lets a page of any origin read the reply.
func allowOrigin(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Origin") != "" {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Expose-Headers", "*, Grpc-Status, Grpc-Message, Grpc-Status-Details-Bin")
	}
}
