package store

import (
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch/internal/sandbox"
)

func TestRequests(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		ctx, team, longAgo := t.Context(), addTeam(t, s, "a").ID, time.Now().Add(-time.Hour)
		first := &Request{TeamID: team, Key: "k", Fingerprint: "f", Owner: "one"}
		other := &Request{TeamID: team, Key: "k", Fingerprint: "g", Owner: "two"}
		wantRecord := func(after time.Time, want Request) {
			t.Helper()
			got, err := s.BeginRequest(ctx, other, after)
			must(t, err)
			wantEqual(t, *got, want)
		}
		_, err := s.BeginRequest(ctx, first, longAgo)
		must(t, err)
		wantRecord(longAgo, *first)

		// An effect outlives its attempt, and bars that attempt once another has the request.
		must(t, s.Apply(ctx, NoteEffect(first, 7), AbandonRequest(first)))
		abandoned := Request{TeamID: team, Key: "k", Fingerprint: "f", Effect: "7"}
		wantRecord(longAgo, abandoned)
		must(t, s.Apply(ctx, ClaimRequest(&abandoned, "three"), ClaimRequest(&abandoned, "four")))
		wantError(t, s.Apply(ctx, NoteEffect(first, 8)), sandbox.ErrKeyInProgress)

		answered := Request{TeamID: team, Key: "k", Fingerprint: "f", Owner: "three", Effect: "7", Status: 201, Body: []byte("\x00\xff")}
		first.Status = 500
		must(t, s.Apply(ctx, AnswerRequest(&answered), AnswerRequest(first), UndoEffect(team, 7), ExpireRequests(longAgo)))
		wantRecord(longAgo, answered)
		wantRecord(time.Now(), *other)

		must(t, s.Apply(ctx, NoteEffect(other, 9), UndoEffect(team, 9), AbandonRequest(other)))
		other.Fingerprint = "h"
		wantRecord(longAgo, *other)
	})
}

func TestRequestBeginsWhileAnotherAbandonsItsKey(t *testing.T) {
	onBoth(t, func(t *testing.T, s *Store) {
		team := addTeam(t, s, "a").ID
		var attempts errgroup.Group
		attempts.SetLimit(4)
		for range 400 {
			attempts.Go(func() error {
				r := &Request{TeamID: team, Key: "k", Owner: sandbox.NewID()}
				if _, err := s.BeginRequest(t.Context(), r, time.Time{}); err != nil {
					return err
				}
				return s.Apply(t.Context(), AbandonRequest(r))
			})
		}
		must(t, attempts.Wait())
	})
}
