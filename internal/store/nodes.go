package store

import "context"

// AddNode records a node, if it is new.
func (s *Store) AddNode(ctx context.Context, id string) error {
	_, err := s.exec(ctx, `INSERT INTO nodes (id, created_at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, id, micros(Now()))
	return err
}
