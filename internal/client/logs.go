package client

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"hutch/internal/clock"
	"hutch/internal/gen/sandboxesapi"
)

const (
	logPage     = 1000
	logInterval = 500 * time.Millisecond
)

// LogQuery selects from a sandbox's log.
type LogQuery struct {
	Since time.Time
	// Tail keeps only that many of the entries so far, unless it is negative.
	Tail int
	// Follow goes on until the sandbox is killed.
	Follow bool
}

// Logs calls show with the entries of a sandbox's log, oldest first. It takes an
// id as Find does, and also the whole id of a sandbox that was lost.
func (c *Client) Logs(ctx context.Context, id string, query LogQuery, show func(sandboxesapi.LogEntry) error) error {
	s, findErr := c.Find(ctx, id)
	if findErr == nil {
		id = s.ID
	} else if !Refused(findErr, http.StatusNotFound) {
		return findErr
	}
	cursor := logCursor{milli: max(query.Since.UnixMilli(), 0)}
	entries, err := cursor.advance(ctx, c, id)
	if findErr != nil && err != nil {
		return findErr
	}
	if query.Tail >= 0 {
		entries = entries[max(len(entries)-query.Tail, 0):]
	}
	for err == nil {
		for _, entry := range entries {
			if err := show(entry); err != nil {
				return err
			}
		}
		if !query.Follow || findErr != nil {
			return nil
		}
		if err = clock.Sleep(ctx, logInterval); err == nil {
			entries, err = cursor.advance(ctx, c, id)
		}
	}
	if Refused(err, http.StatusNotFound) {
		return nil
	}
	return err
}

// A logCursor is a millisecond, which is as fine as the API goes, and how many of
// the entries within it have been seen.
type logCursor struct {
	milli int64
	seen  int
}

func (at *logCursor) advance(ctx context.Context, c *Client, id string) (fresh []sandboxesapi.LogEntry, _ error) {
	for {
		page, err := fetch[sandboxesapi.Logs](ctx, c, http.MethodGet, fmt.Sprintf("/v2%s/logs?limit=%d&cursor=%d", sandboxPath(id), logPage, at.milli), nil)
		if err != nil {
			return nil, err
		}
		unseen := page.Logs[min(at.seen, len(page.Logs)):]
		for _, entry := range unseen {
			if milli := entry.Timestamp.UnixMilli(); milli != at.milli {
				*at = logCursor{milli: milli}
			}
			at.seen++
		}
		if fresh = append(fresh, unseen...); len(page.Logs) < logPage || len(unseen) == 0 {
			return fresh, nil
		}
	}
}
