package gateway

import (
	"context"
	"errors"
	"time"

	"hutch/internal/control"
	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
)

// Control is the Sandboxes of a real server.
func Control(c *control.Control) Sandboxes { return controlled{c} }

type controlled struct {
	control *control.Control
}

func (c controlled) Route(ctx context.Context, id string, mayWake func(*sandbox.Sandbox) error) (Route, error) {
	route, err := c.control.Route(ctx, id)
	if paused, ok := errors.AsType[*control.PausedError](err); ok && paused.Sandbox.WakesOnTraffic() {
		if err := mayWake(paused.Sandbox); err != nil {
			return nil, err
		}
		route, err = c.control.Wake(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	return route, nil
}

func (c controlled) Running() []Route {
	running := c.control.Running()
	routes := make([]Route, len(running))
	for i, route := range running {
		routes[i] = route
	}
	return routes
}

func (c controlled) Usage(ctx context.Context, s *sandbox.Sandbox, since time.Time) ([]*nodev1.Sample, error) {
	return c.control.Metrics(ctx, s.TeamID, s.ID, since, time.Time{})
}

func (c controlled) JustStarted(ctx context.Context) ([]string, error) {
	return c.control.JustStarted(ctx)
}
