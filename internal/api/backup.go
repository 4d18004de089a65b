package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
)

// BackupTrailer holds a BackupOutcome, since a backup may fail long after its first byte.
const BackupTrailer = "Hutch-Backup"

// BackupOutcome has an error or else a summary.
type BackupOutcome struct {
	Error   string `json:"error,omitempty"`
	Summary string `json:"summary,omitempty"`
}

// ServeBackup adds the route that `hutch backup` reads.
func (s *Server) ServeBackup(write func(context.Context, io.Writer) (summary string, err error)) {
	s.adminRoutes().HandleFunc("POST /admin/backup", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/x-tar")
		w.Header().Set("Trailer", BackupTrailer)
		summary, err := write(r.Context(), w)
		outcome := BackupOutcome{Summary: summary}
		if err != nil {
			logFailure(r, err)
			outcome = BackupOutcome{Error: err.Error()[:min(len(err.Error()), 1000)]}
		}
		encoded, _ := json.Marshal(outcome) //nolint:errchkjson // Strings always encode.
		w.Header().Set(BackupTrailer, string(encoded))
	})
}
