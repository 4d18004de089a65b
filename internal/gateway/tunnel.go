package gateway

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	"hutch/internal/tunnel"
)

// serveTunnel turns the request's connection into one to a TCP port of the guest.
func serveTunnel(w http.ResponseWriter, r *http.Request) error {
	text := r.URL.Query().Get("port")
	port, err := strconv.ParseUint(text, 10, 16)
	switch {
	case err != nil || port == 0:
		return failure(http.StatusBadRequest, "%.200q is not a port: set ?port= to one from 1 to 65535", text)
	case port == agentPort:
		return failure(http.StatusBadRequest, "port %d is the sandbox's own API, and has no tunnel", port)
	case r.ProtoMajor != 1 || !strings.EqualFold(r.Header.Get("Upgrade"), tunnel.Protocol):
		return failure(http.StatusBadRequest, "a tunnel needs HTTP/1.1 and Upgrade: %s, which a proxy must pass on", tunnel.Protocol)
	}
	guest, err := linkOf(r.Context()).dialPort(r.Context(), "tcp", ":"+text)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return failure(http.StatusBadGateway, "nothing in the sandbox listens on port %d", port)
	} else if err != nil {
		return err
	}
	defer guest.Close()

	w.Header().Set("Connection", "Upgrade")
	w.Header().Set("Upgrade", tunnel.Protocol)
	w.WriteHeader(http.StatusSwitchingProtocols)
	caller, err := tunnel.Hijack(w)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	tunnel.Join(r.Context(), caller, guest)
	return nil
}
