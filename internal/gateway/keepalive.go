package gateway

import (
	"context"
	"strconv"
	"sync"
	"time"
)

const defaultKeepalive = 90 * time.Second

// keepaliveInterval is how much silence the caller of a stream puts up with.
func keepaliveInterval(ctx context.Context) time.Duration {
	seconds, err := strconv.ParseUint(callOf(ctx).header.Get("Keepalive-Ping-Interval"), 10, 16)
	if err != nil || seconds == 0 {
		return defaultKeepalive
	}
	return time.Duration(seconds) * time.Second
}

// keptAlive fills the silences that follow a stream's first message.
type keptAlive[Message any] struct {
	write    func(*Message) error
	filler   *Message
	interval time.Duration

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

// keepAlive's result must be stopped before the handler returns.
func keepAlive[Message any](ctx context.Context, send func(*Message) error, filler *Message) *keptAlive[Message] {
	return &keptAlive[Message]{write: send, filler: filler, interval: keepaliveInterval(ctx)}
}

func (k *keptAlive[Message]) send(message *Message) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopped {
		return nil
	}
	if k.timer == nil {
		k.timer = time.AfterFunc(k.interval, func() { _ = k.send(k.filler) })
	}
	defer k.timer.Reset(k.interval)
	return k.write(message)
}

func (k *keptAlive[Message]) stop() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stopped = true
	if k.timer != nil {
		k.timer.Stop()
	}
}
