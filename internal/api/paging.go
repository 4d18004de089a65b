package api

import (
	"encoding/base64"
	"net/http"
)

const maxPageSize = 100

var errBadPageToken = failure(http.StatusBadRequest, "nextToken is not one that this list gave out")

// page is the part of a list that a request asks for.
type page struct {
	limit int
	// after is the cursor that setNextPage was given, or empty on the first page.
	// It has been in the client's hands.
	after string
}

func parsePage(limit *int32, token *string) (page, error) {
	size := int(valueOr(limit, maxPageSize))
	if size < 1 || size > maxPageSize {
		return page{}, failure(http.StatusBadRequest, "limit must be from 1 to %d, not %d", maxPageSize, size)
	}
	after, err := base64.RawURLEncoding.DecodeString(valueOr(token, ""))
	if err != nil || !isText(string(after)) {
		return page{}, errBadPageToken
	}
	return page{limit: size, after: string(after)}, nil
}

// setNextPage tells the client where to go on. An empty cursor ends the list.
func setNextPage(w http.ResponseWriter, cursor string) {
	if cursor != "" {
		w.Header().Set("X-Next-Token", base64.RawURLEncoding.EncodeToString([]byte(cursor)))
	}
}
