package api

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"hutch/internal/gen/sandboxesapi"
	"hutch/internal/sandbox"
)

func (h sandboxes) ListSandboxes(w http.ResponseWriter, r *http.Request, params sandboxesapi.ListSandboxesParams) {
	filter, filterErr := parseFilter(params)
	wanted, pageErr := parsePage(params.Limit, params.NextToken)
	if err := cmp.Or(filterErr, pageErr); err != nil {
		writeError(w, r, err)
		return
	}
	running, err := h.control.CountRunning(r.Context(), teamID(r))
	if err != nil {
		writeError(w, r, err)
		return
	}
	w.Header().Set("X-Total-Running", strconv.Itoa(running))
	h.list(w, r, filter, wanted)
}

func (h sandboxes) ListSandboxesV1(w http.ResponseWriter, r *http.Request, params sandboxesapi.ListSandboxesV1Params) {
	metadata, err := parseMetadataFilter(valueOr(params.Metadata, ""))
	if err != nil {
		writeError(w, r, err)
		return
	}
	h.list(w, r, sandbox.Filter{Metadata: metadata, States: []sandbox.State{sandbox.StateRunning}}, sandbox.Page{})
}

func (h sandboxes) list(w http.ResponseWriter, r *http.Request, filter sandbox.Filter, wanted sandbox.Page) {
	found, next, err := h.control.List(r.Context(), teamID(r), filter, wanted)
	if err != nil {
		writeError(w, r, err)
		return
	}
	setNextPage(w, next)
	writeJSON(w, http.StatusOK, convertEach(found, summarize))
}

func parseFilter(params sandboxesapi.ListSandboxesParams) (filter sandbox.Filter, err error) {
	for _, state := range params.State {
		if !state.Valid() {
			return filter, failure(http.StatusBadRequest, "state must be running or paused, not %.100q", state)
		}
		filter.States = append(filter.States, sandbox.State(state))
	}
	order := valueOr(params.Order, sandboxesapi.OrderDesc)
	if !order.Valid() {
		return filter, failure(http.StatusBadRequest, "order must be asc or desc, not %.100q", order)
	}
	filter.OldestFirst = order == sandboxesapi.OrderAsc
	filter.StartedAfter = valueOr(params.StartedAfter, time.Time{})
	filter.Template = valueOr(params.Template, "")
	filter.Metadata, err = parseMetadataFilter(valueOr(params.Metadata, ""))
	return filter, err
}

// parseMetadataFilter undoes the SDKs' encoding, which escapes each key and
// value twice before the parameter as a whole is escaped.
func parseMetadataFilter(text string) (map[string]string, error) {
	malformed := failure(http.StatusBadRequest, "metadata must be escaped pairs, as in key=value&key=value")
	text, err := url.QueryUnescape(text)
	if err != nil {
		return nil, malformed
	}
	pairs := map[string]string{}
	if text == "" {
		return pairs, nil
	}
	for pair := range strings.SplitSeq(text, "&") {
		key, value, found := strings.Cut(pair, "=")
		key, keyErr := url.QueryUnescape(key)
		value, valueErr := url.QueryUnescape(value)
		if !found || keyErr != nil || valueErr != nil {
			return nil, malformed
		}
		if earlier, repeated := pairs[key]; repeated && earlier != value {
			return nil, failure(http.StatusBadRequest, "metadata gives %.100q two values", key)
		}
		pairs[key] = value
	}
	return pairs, nil
}
