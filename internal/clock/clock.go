// Package clock has the wait that package time lacks.
package clock

import (
	"context"
	"time"
)

// Sleep waits for d, and gives ctx's error if that has ended by then.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
