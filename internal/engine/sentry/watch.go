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

// Run does not return. It sets no timer for a guest that is idle.
func (w *Watch) Run(k *kernel.Kernel) {
	for k.WaitForTaskActivity(nil) {
		w.note(false)
		for idle := 0; idle < idleLooks || w.load.busy; idle++ {
			time.Sleep(watchInterval)
			running := k.RunningTasks() > 0
			w.note(running)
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
