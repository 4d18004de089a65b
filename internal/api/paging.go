package api

import (
	"net/http"

	"hutch/internal/sandbox"
)

const maxPageSize = 100

func parsePage(limit *int32, token *string) (sandbox.Page, error) {
	size := int(valueOr(limit, maxPageSize))
	if size < 1 || size > maxPageSize {
		return sandbox.Page{}, failure(http.StatusBadRequest, "limit must be from 1 to %d, not %d", maxPageSize, size)
	}
	return sandbox.Page{Limit: size, Token: valueOr(token, "")}, nil
}

// setNextPage tells the client where to go on. An empty token ends the list.
func setNextPage(w http.ResponseWriter, token string) {
	if token != "" {
		w.Header().Set("X-Next-Token", token)
	}
}
