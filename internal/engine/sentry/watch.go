package sentry

import (
	"time"

	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

const (
	watchInterval = 20 * time.Millisecond
	// idleLooks bounds the watch of a guest that is over its memory but does not run.
	idleLooks = 8
)

// Watch looks at a guest while it runs.
type Watch struct {
	memory  *memoryLimit
	load    load
	setBusy func(bool)
}

// Run does not return. It sets no timer for a guest that is idle. nextWake gives
// a channel that is closed when the guest next ends a rest.
func (w *Watch) Run(k *kernel.Kernel, nextWake func() <-chan struct{}) {
	for k.WaitForTaskActivity(nil) {
		w.note(false)
		for idle := 0; idle < idleLooks || w.load.busy; idle++ {
			wake := nextWake()
			time.Sleep(watchInterval)
			running := k.RunningTasks() > 0
			select {
			case <-wake:
				// One that answers request after request is seldom caught at rest.
				w.note(false)
			default:
				w.note(running)
			}
			if over := w.memory.look(k); running {
				idle = 0
			} else if !over {
				idle = idleLooks
			}
		}
	}
}

func (w *Watch) note(running bool) {
	if was := w.load.busy; w.load.note(time.Now(), running) != was {
		w.setBusy(!was)
	}
}
