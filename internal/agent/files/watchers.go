package files

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/hutchv1"
)

const (
	maxWatchers = 256
	// catchUpReads bounds how long a poll chases a directory that keeps changing.
	catchUpReads = 64
	// A quiet watch shows that its link works, ever more seldom so that the guest can rest.
	firstBeat, slowestBeat = 5 * time.Second, time.Minute
)

func (s *service) Watch(ctx context.Context, req *hutchv1.WatchRequest, stream *connect.ServerStream[hutchv1.WatchResponse]) error {
	w, err := s.startWatch(req)
	if err != nil {
		return err
	}
	defer w.stop()
	var events []*hutchv1.FileEvent
	for quiet := firstBeat; ; {
		if err := stream.Send(&hutchv1.WatchResponse{Events: events, NextWithinMs: uint32(quiet.Milliseconds())}); err != nil {
			return err
		}
		if events, err = w.await(ctx, quiet); err != nil {
			return err
		}
		if quiet = min(2*quiet, slowestBeat); len(events) > 0 {
			quiet = firstBeat
		}
	}
}

// await gives no events if none come in that time.
func (w *watch) await(ctx context.Context, limit time.Duration) ([]*hutchv1.FileEvent, error) {
	for timeUp := time.After(limit); ; {
		if batch, err := w.take(0); len(batch.GetEvents()) > 0 || err != nil {
			return batch.GetEvents(), err
		}
		select {
		case <-w.changed:
		case <-timeUp:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// watchers holds the watches that are polled.
type watchers struct {
	mu   sync.Mutex
	byID map[string]*watch
}

func (all *watchers) add(w *watch) (string, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	// One that has ended gives way. Its reader, if it has one, still gets an error.
	for id, other := range all.byID {
		if len(all.byID) >= maxWatchers && other.hasEnded() {
			delete(all.byID, id)
		}
	}
	if len(all.byID) >= maxWatchers {
		return "", failure(connect.CodeResourceExhausted, "the sandbox has %d watchers, which is the limit: remove one", maxWatchers)
	}
	id := rand.Text()
	all.byID[id] = w
	return id, nil
}

func (all *watchers) find(id string, remove bool) (*watch, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	w, ok := all.byID[id]
	if !ok {
		return nil, failure(connect.CodeNotFound, "there is no watcher with the id '%s'", id)
	}
	if remove {
		delete(all.byID, id)
	}
	return w, nil
}

func (s *service) CreateWatcher(_ context.Context, req *hutchv1.WatchRequest) (*hutchv1.CreateWatcherResponse, error) {
	w, err := s.startWatch(req)
	if err != nil {
		return nil, err
	}
	id, err := s.watchers.add(w)
	if err != nil {
		w.stop()
		return nil, err
	}
	return &hutchv1.CreateWatcherResponse{WatcherId: id}, nil
}

func (s *service) PollWatcher(_ context.Context, req *hutchv1.PollWatcherRequest) (*hutchv1.PollWatcherResponse, error) {
	w, err := s.watchers.find(req.GetWatcherId(), false)
	if err != nil {
		return nil, err
	}
	// A change that was made before this call is in its answer.
	for reads := 0; reads < catchUpReads && w.pump(); {
		reads++
	}
	return w.take(req.GetMaxBytes())
}

func (s *service) RemoveWatcher(_ context.Context, req *hutchv1.RemoveWatcherRequest) (*hutchv1.RemoveWatcherResponse, error) {
	w, err := s.watchers.find(req.GetWatcherId(), true)
	if err != nil {
		return nil, err
	}
	w.stop()
	return &hutchv1.RemoveWatcherResponse{}, nil
}
