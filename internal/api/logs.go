package api

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"hutch/internal/gen/sandboxesapi"
)

const maxLogEntries = 1000

var logLevels = []sandboxesapi.Level{sandboxesapi.LevelDebug, sandboxesapi.LevelInfo, sandboxesapi.LevelWarn, sandboxesapi.LevelError}

func (h sandboxes) GetSandboxLogsV1(w http.ResponseWriter, r *http.Request, id string, params sandboxesapi.GetSandboxLogsV1Params) {
	entries, err := h.searchLog(r, id, sandboxesapi.GetSandboxLogsParams{Cursor: params.Start, Limit: params.Limit})
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, sandboxesapi.LogsV1{LogEntries: entries, Logs: convertEach(entries, logLine)})
}

func (h sandboxes) GetSandboxLogs(w http.ResponseWriter, r *http.Request, id string, params sandboxesapi.GetSandboxLogsParams) {
	entries, err := h.searchLog(r, id, params)
	if err != nil {
		writeError(w, r, err)
		return
	}
	writeJSON(w, http.StatusOK, sandboxesapi.Logs{Logs: entries})
}

func (h sandboxes) searchLog(r *http.Request, id string, params sandboxesapi.GetSandboxLogsParams) ([]sandboxesapi.LogEntry, error) {
	limit := int(valueOr(params.Limit, maxLogEntries))
	direction := valueOr(params.Direction, sandboxesapi.DirectionForward)
	lowest := slices.Index(logLevels, valueOr(params.Level, sandboxesapi.LevelDebug))
	switch {
	case limit < 0 || limit > maxLogEntries:
		return nil, failure(http.StatusBadRequest, "limit must be from 0 to %d, not %d", maxLogEntries, limit)
	case !direction.Valid():
		return nil, failure(http.StatusBadRequest, "direction must be forward or backward, not %.100q", direction)
	case lowest < 0:
		return nil, failure(http.StatusBadRequest, "level must be one of %v", logLevels)
	}

	// A node keeps little of each log, so all of it is fetched and searched here.
	kept, err := h.control.Logs(r.Context(), teamID(r), id, time.Time{}, 0)
	if err != nil {
		return nil, err
	}
	inOrder, passed := slices.All(kept), func(at, cursor int64) bool { return at < cursor }
	if direction == sandboxesapi.DirectionBackward {
		inOrder, passed = slices.Backward(kept), func(at, cursor int64) bool { return at > cursor }
	}
	var found []sandboxesapi.LogEntry
	for _, entry := range inOrder {
		if len(found) == limit {
			break
		}
		at, level := entry.GetTime().AsTime(), sandboxesapi.Level(entry.GetLevel())
		if params.Cursor != nil && passed(at.UnixMilli(), *params.Cursor) {
			continue
		}
		if slices.Index(logLevels, level) >= lowest && strings.Contains(entry.GetMessage(), valueOr(params.Search, "")) {
			found = append(found, sandboxesapi.LogEntry{Timestamp: at, Level: level, Message: entry.GetMessage()})
		}
	}
	return found, nil
}

// logLine is an entry as the CLI reads it: a JSON object inside a string.
func logLine(entry sandboxesapi.LogEntry) sandboxesapi.LogLine {
	fields := map[string]string{"level": string(entry.Level), "message": entry.Message, "logger": "hutch"}
	line, _ := json.Marshal(fields, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // Strings always encode.
	return sandboxesapi.LogLine{Timestamp: entry.Timestamp, Line: string(line)}
}
