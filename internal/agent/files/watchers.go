package files

import (
	"context"
	"crypto/rand"
	"sync"

	"connectrpc.com/connect"

	"hutch/internal/gen/hutchv1"
)

const (
	maxWatchers = 256
	// catchUpReads bounds how long a poll chases a directory that keeps changing.
	catchUpReads = 64
)

func (s *service) Watch(ctx context.Context, req *hutchv1.WatchRequest, stream *connect.ServerStream[hutchv1.WatchResponse]) error {
	w, err := s.startWatch(req)
	if err != nil {
		return err
	}
	defer w.stop()
	if err := stream.Send(&hutchv1.WatchResponse{}); err != nil {
		return err
	}
	for {
		events, _, err := w.take()
		if len(events) > 0 {
			err = stream.Send(&hutchv1.WatchResponse{Events: events})
		} else if err == nil {
			select {
			case <-w.changed:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			return err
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
	events, more, err := w.take()
	return &hutchv1.PollWatcherResponse{Events: events, More: more}, err
}

func (s *service) RemoveWatcher(_ context.Context, req *hutchv1.RemoveWatcherRequest) (*hutchv1.RemoveWatcherResponse, error) {
	w, err := s.watchers.find(req.GetWatcherId(), true)
	if err != nil {
		return nil, err
	}
	w.stop()
	return &hutchv1.RemoveWatcherResponse{}, nil
}
