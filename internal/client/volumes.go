package client

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"hutch/internal/gen/volumesapi"
)

// Volumes gives the team's volumes, oldest first.
func (c *Client) Volumes(ctx context.Context) ([]volumesapi.Volume, error) {
	return fetch[[]volumesapi.Volume](ctx, c, http.MethodGet, "/volumes", nil)
}

// CreateVolume makes an empty volume.
func (c *Client) CreateVolume(ctx context.Context, name string) error {
	return c.Call(ctx, http.MethodPost, "/volumes", volumesapi.NewVolume{Name: name}, nil)
}

// RemoveVolume removes the volume with that id or name, and its files.
func (c *Client) RemoveVolume(ctx context.Context, name string) error {
	all, err := c.Volumes(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(v volumesapi.Volume) bool { return v.VolumeID == name })
	if i < 0 {
		i = slices.IndexFunc(all, func(v volumesapi.Volume) bool { return v.Name == name })
	}
	if i < 0 {
		return fmt.Errorf("no such volume: %s", name)
	}
	return c.Call(ctx, http.MethodDelete, "/volumes/"+all[i].VolumeID, nil, nil)
}
