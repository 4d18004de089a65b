package gateway

import "net/http"

func (g *Gateway) servePort(w http.ResponseWriter, r *http.Request, id string, port int) {
	writeSandboxError(w, r, id, http.StatusNotImplemented, "Proxying to a sandbox's ports is not implemented", port)
}
