package control

// A volume's files are removed only while the store lists it as stray. A volume
// that the store merely lacks, as one from an old backup would, is left alone.

import (
	"context"
	"errors"
	"time"

	"hutch/internal/gen/nodev1"
	"hutch/internal/sandbox"
	"hutch/internal/store"
)

// CreateVolume makes an empty volume.
func (c *Control) CreateVolume(ctx context.Context, team, name string) (*sandbox.Volume, error) {
	if err := sandbox.ValidateVolumeName(name); err != nil {
		return nil, err
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	p, err := c.best(needs{lastResort: true})
	if err != nil {
		return nil, errNoNode
	}
	v := &sandbox.Volume{ID: sandbox.NewID(), TeamID: team, Name: name, Home: p.look().volumeHome(), NodeID: p.id}
	if err := c.store.BeginVolume(ctx, v); err != nil {
		return nil, err
	}
	if _, err := p.client.Volumes().CreateVolume(ctx, &nodev1.CreateVolumeRequest{VolumeId: v.ID}); err != nil {
		c.removeVolumeNow(ctx, v)
		return nil, nodeError("the volume could not be made", err)
	}
	if err := c.store.FinishVolume(ctx, v); err != nil {
		// After any other error, the volume may have been recorded all the same.
		if errors.Is(err, sandbox.ErrInvalid) {
			c.removeVolumeNow(ctx, v)
		}
		return nil, err
	}
	return v, nil
}

// Volume finds a team's volume.
func (c *Control) Volume(ctx context.Context, team, id string) (*sandbox.Volume, error) {
	return c.store.Volume(ctx, team, id)
}

// Volumes lists a team's volumes, oldest first.
func (c *Control) Volumes(ctx context.Context, team string) ([]*sandbox.Volume, error) {
	return c.store.Volumes(ctx, team)
}

// VolumeNode gives the node that serves a volume's content.
func (c *Control) VolumeNode(ctx context.Context, id string) (nodev1.VolumeServiceClient, error) {
	for {
		use, err := c.store.VolumeUse(ctx, id, "")
		if err != nil {
			return nil, err
		}
		node, err := c.Reach(ctx, use.NodeID)
		if err != nil && use.Mounted {
			return nil, err
		}
		// A node may since have been given another directory.
		if last := c.knownPeer(use.NodeID); err == nil && (use.Mounted || last != nil && last.look().volumeHome() == use.Home) {
			return node.Volumes(), nil
		}
		p, err := c.nodeAt(use.Home)
		if err != nil {
			return nil, err
		}
		if err := c.store.Apply(ctx, store.HandOverVolume(id, p.id, "")); err != nil && !isStale(err) {
			return nil, err
		}
	}
}

func (c *Control) nodeAt(home string) (*peer, error) {
	for _, p := range c.allPeers() {
		if v := p.look(); v.usable() && v.volumeHome() == home {
			return p, nil
		}
	}
	return nil, sandbox.Errorf(sandbox.ErrUnavailable, "the volume is on %s, which does not answer", home)
}

// DeleteVolume deletes a volume and its files, unless a sandbox mounts it.
func (c *Control) DeleteVolume(ctx context.Context, team, id string) error {
	ctx, cancel := detach(ctx)
	defer cancel()
	v, err := c.store.Volume(ctx, team, id)
	if err == nil {
		err = c.store.DeleteVolume(ctx, v)
	}
	if err == nil {
		c.removeVolumeNow(ctx, v)
	}
	return err
}

// removeVolumeNow leaves the volume to collectVolumes if it fails.
func (c *Control) removeVolumeNow(ctx context.Context, v *sandbox.Volume) {
	c.logFailure("cannot remove a volume", c.removeVolume(ctx, v), "volume", v.ID)
}

func (c *Control) removeVolume(ctx context.Context, v *sandbox.Volume) error {
	p, err := c.nodeAt(v.Home)
	if err != nil {
		return err
	}
	if _, err := p.client.Volumes().DeleteVolume(ctx, &nodev1.DeleteVolumeRequest{VolumeId: v.ID}); err != nil {
		return err
	}
	return c.store.Apply(ctx, store.ForgetStrayVolume(v.ID))
}

func (c *Control) collectVolumes(ctx context.Context) error {
	// By then no create is still at work on one.
	strays, err := c.store.StrayVolumes(ctx, time.Now().Add(-2*transitionLimit))
	for _, v := range strays {
		err = errors.Join(err, c.removeVolume(ctx, v))
	}
	return err
}
