package template

import (
	"context"
	_ "embed"
	"errors"
	"log/slog"
	"time"
)

const provisionTimeout = 10 * time.Minute

//go:embed recipes/provision.sh
var provisionScript string

// provision gives a registry's image sudo, curl and git, as E2B does. If that
// fails the build goes on with the image as it is, which is all that Hutch needs.
func (b *builder) provision(ctx context.Context) error {
	return b.cached(ctx, "Looking for sudo, curl and git", provisionScript, func() error {
		if err := b.needGuest(ctx); err != nil {
			return err
		}
		limited, cancel := context.WithTimeout(ctx, provisionTimeout)
		defer cancel()
		out := &output{emit: b.logOutput}
		err := b.shell(limited, provisionScript, "root", out, nil)
		if err == nil && len(out.tail) == 0 {
			return nil
		}
		defer b.stopGuest()
		if _, exited := errors.AsType[exitError](err); exited || limited.Err() != nil && ctx.Err() == nil {
			b.log(slog.LevelWarn, "They could not be installed, so the build goes on without them. Skip the cache to try again.")
			return nil
		} else if err != nil {
			return err
		}
		return b.save(ctx, flattenAtEnd)
	})
}
