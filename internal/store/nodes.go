package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hutch/internal/sandbox"
)

// ErrMisplaced is the ErrStale of a choice of node whose grounds have changed.
var ErrMisplaced = fmt.Errorf("%w", ErrStale)

// hasRun selects the sandboxes that may have a run on their node.
const hasRun = `phase <> 'paused' AND phase <> 'suspended'`

const selectNodes = `SELECT id, address, draining, lost_at FROM nodes `

func scanNode(row scanner) (n sandbox.Node, err error) {
	err = row.Scan(&n.ID, &n.Address, &n.Draining, timeAt(&n.LostAt))
	return n, err
}

// AddNode records a node, or its new address.
func (s *Store) AddNode(ctx context.Context, id, address string) error {
	_, err := s.exec(ctx, `INSERT INTO nodes (id, address, draining, lost_at, created_at) VALUES ($1, $2, false, 0, $3)
		ON CONFLICT (id) DO UPDATE SET address = excluded.address WHERE nodes.address <> excluded.address`, id, address, micros(Now()))
	return err
}

// Node finds a node.
func (s *Store) Node(ctx context.Context, id string) (sandbox.Node, error) {
	n, err := scanNode(s.row(ctx, selectNodes+`WHERE id = $1`, id))
	return n, noNode(err, id)
}

// Nodes lists every node, by id.
func (s *Store) Nodes(ctx context.Context) ([]sandbox.Node, error) {
	return all(ctx, s, scanNode, selectNodes+`ORDER BY id`)
}

func noNode(err error, id string) error {
	return explain(err, sandbox.ErrNotFound, "node %q was not found", id)
}

// RunsByNode counts the sandboxes that may have a run on each node.
func (s *Store) RunsByNode(ctx context.Context) (map[string]int, error) {
	counts := map[string]int{}
	_, err := all(ctx, s, func(row scanner) (id string, err error) {
		var count int
		err = row.Scan(&id, &count)
		counts[id] = count
		return id, err
	}, `SELECT node_id, count(*) FROM sandboxes WHERE `+hasRun+` GROUP BY node_id`)
	return counts, err
}

// SetDraining starts or ends the drain of a node.
func (s *Store) SetDraining(ctx context.Context, id string, draining bool) error {
	return noNode(found(s.exec(ctx, `UPDATE nodes SET draining = $2 WHERE id = $1`, id, draining)), id)
}

// LoseNode gives up a node's runs.
func (s *Store) LoseNode(ctx context.Context, id string) error {
	_, err := s.exec(ctx, `UPDATE nodes SET lost_at = $2 WHERE id = $1 AND lost_at = 0`, id, micros(Now()))
	return err
}

// RegainNode undoes LoseNode, unless some record still names a run there.
func (s *Store) RegainNode(ctx context.Context, id string) error {
	_, err := s.exec(ctx, `UPDATE nodes SET lost_at = 0
		WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE node_id = $1 AND `+hasRun+`)`, id)
	return err
}

// ExpireNodes removes the nodes that were lost before a time, once no sandbox
// that is not Paused names them.
func ExpireNodes(before time.Time) Step {
	return statement(`DELETE FROM nodes WHERE lost_at > 0 AND lost_at < $1
		AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE node_id = nodes.id AND phase <> 'paused')`, micros(before))
}

// Place belongs in the transaction that gives a node a sandbox's run. It gives
// ErrMisplaced if the node is no longer as it was read, or cannot have the volumes.
func Place(node sandbox.Node, sb *sandbox.Sandbox) Step {
	return func(ctx context.Context, tx queries) error {
		_, err := scanString(tx.row(ctx, `SELECT id FROM nodes WHERE id = $1 AND lost_at = 0 AND draining = $2`, node.ID, node.Draining))
		if errors.Is(err, sandbox.ErrNotFound) {
			return ErrMisplaced
		}
		// One order for all keeps two transactions from waiting for each other.
		for _, m := range slices.SortedFunc(slices.Values(sb.Mounts), func(a, b sandbox.Mount) int { return cmp.Compare(a.VolumeID, b.VolumeID) }) {
			if err == nil {
				err = HandOverVolume(m.VolumeID, node.ID, sb.ID)(ctx, tx)
			}
		}
		return err
	}
}
