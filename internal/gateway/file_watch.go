package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/hutchv1"
)

// lateBeat is how overdue a watch's next message may be. A busy guest is slow, and
// a watch that is given up is lost.
const lateBeat = 20 * time.Second

// watch never returns nil. Unlike output, events have no offset to go on from.
func watch(ctx context.Context, req *hutchv1.WatchRequest, send func(*hutchv1.WatchResponse) error) error {
	req.User = cmp.Or(req.GetUser(), userOf(ctx))
	kept := keepAlive(ctx, send, &hutchv1.WatchResponse{})
	defer kept.stop()
	listening, giveUp := context.WithCancel(ctx)
	defer giveUp()
	armed, heard := false, func() {}
	err := relay(listening, filesOf(ctx).Watch, req, func(batch *hutchv1.WatchResponse) (err error) {
		heard()
		if events := batch.GetEvents(); len(events) > 0 || !armed {
			armed, err = true, kept.send(&hutchv1.WatchResponse{Events: events})
		}
		// An older agent promises nothing.
		if within := time.Duration(batch.GetNextWithinMs()) * time.Millisecond; within > 0 {
			heard = linkOf(ctx).afterRunning(listening, within+lateBeat, giveUp)
		}
		return err
	})
	if err == nil || ctx.Err() == nil && blamesLink(err) && connect.CodeOf(err) != connect.CodeDeadlineExceeded {
		return connect.NewError(connect.CodeUnavailable, errors.New("the watch has ended because the link to the sandbox broke"))
	}
	return err
}

// poll pays for events before they leave the agent, so errNoRoom means that none did.
func poll(ctx context.Context, watcher string) (*hutchv1.PollWatcherResponse, error) {
	for room := int64(smallReply); room <= maxAgentMessage; {
		if err := callOf(ctx).memory.raise(ctx, forReply, replyWeight(room)); err != nil {
			return nil, err
		}
		batch, err := filesOf(ctx).PollWatcher(ctx, &hutchv1.PollWatcherRequest{WatcherId: watcher, MaxBytes: uint32(room)})
		if errors.Is(err, errNoRoom) {
			// An older agent knows no limit.
			return nil, connect.NewError(connect.CodeDataLoss, errors.New("some events were lost: "+errNoRoom.Error()))
		}
		if batch.GetNeededBytes() == 0 {
			return batch, err
		}
		// More may come meanwhile.
		room = max(int64(batch.GetNeededBytes()), 2*room)
	}
	return nil, exhausted(errHugeMessage)
}
