package store

import (
	"testing"
	"time"

	"hutch/internal/sandbox"
)

func TestLostNodeTakesNoRunUntilItsOldOnesAreGone(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, team := t.Context(), addTeam(t, s, "a")
		must(t, s.AddNode(ctx, "n", "old"))
		must(t, s.SetDraining(ctx, "n", true))
		must(t, s.AddNode(ctx, "n", "new"))
		node := sandbox.Node{ID: "n", Address: "new", Draining: true}
		nodes, err := s.Nodes(ctx)
		must(t, err)
		wantEqual(t, nodes, []sandbox.Node{node})
		wantError(t, s.Apply(ctx, Place(sandbox.Node{ID: "n"}, new(sandbox.Sandbox))), ErrMisplaced)
		wantError(t, s.SetDraining(ctx, "m", true), sandbox.ErrNotFound)

		running := addSandbox(t, s, team, sandbox.Running)
		addSandbox(t, s, team, sandbox.Paused)
		runs, err := s.RunsByNode(ctx)
		must(t, err)
		wantEqual(t, runs, map[string]int{"n": 1})
		must(t, s.LoseNode(ctx, "n"))
		must(t, s.RegainNode(ctx, "n"))
		must(t, s.Apply(ctx, ExpireNodes(time.Now())))
		wantError(t, s.Apply(ctx, Place(node, running)), ErrMisplaced)

		must(t, s.Apply(ctx, Delete(running)))
		must(t, s.RegainNode(ctx, "n"))
		must(t, s.Apply(ctx, ExpireNodes(time.Now()), Place(node, running)))
		must(t, s.LoseNode(ctx, "n"))
		must(t, s.Apply(ctx, ExpireNodes(time.Now().Add(time.Second))))
		_, err = s.Node(ctx, "n")
		wantError(t, err, sandbox.ErrNotFound)
	})
}

func TestVolumeHasRunsOnOneNodeOnly(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, team := t.Context(), addTeam(t, s, "a")
		volume := &sandbox.Volume{ID: "v", TeamID: team.ID, Name: "v", Home: "shared"}
		must(t, s.BeginVolume(ctx, volume))
		must(t, s.FinishVolume(ctx, volume))
		wantEqual(t, race(t, 8, ErrMisplaced, func() error {
			sb := newSandbox(team, sandbox.Starting)
			sb.NodeID, sb.Mounts = sandbox.NewID(), []sandbox.Mount{{VolumeID: "v"}}
			return s.Apply(ctx, HandOverVolume("v", sb.NodeID, sb.ID), Insert(sb))
		}), 1)
	})
}

func TestInstanceThatBeatsAgainIsNotBuried(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		early, late := Instance{ID: "i", Beat: 1}, Instance{ID: "i", Beat: 2, SilentNodes: []string{"n"}}
		must(t, s.Apply(ctx, Beat(early), Beat(late), Bury(early)))
		instances, err := s.Instances(ctx)
		must(t, err)
		wantEqual(t, instances, []Instance{late})
		must(t, s.Apply(ctx, Bury(late)))
		alive, err := s.IsAlive(ctx, "i")
		must(t, err)
		wantEqual(t, alive, false)
	})
}
