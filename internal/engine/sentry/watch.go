package sentry

import (
	"slices"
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
	huddle  *huddle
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
			running, woke := int(k.RunningTasks()), false
			select {
			case <-wake:
				woke = true
			default:
			}
			// One that answers request after request is seldom caught at rest.
			w.note(running > 0 && !woke)
			w.huddle.look(runningBesideAgent(k, running))
			if over := w.memory.look(k); running > 0 || woke {
				idle = 0
			} else if !over {
				idle = idleLooks
			}
		}
		w.huddle.rest()
	}
}

func (w *Watch) note(running bool) {
	if was := w.load.busy; w.load.note(time.Now(), running) != was {
		w.setBusy(!was)
	}
}

// Spread gives the guest all the processors, for a long job of its kernel.
func (w *Watch) Spread() (done func()) { return w.huddle.hold() }

// runningBesideAgent leaves out tasks that only pass on what the others ask for and print.
// It spares the count where one task runs, since that is no parallel work either way.
func runningBesideAgent(k *kernel.Kernel, running int) int {
	ids := k.RootPIDNamespace()
	if agent := ids.ThreadGroupWithID(agentID); running > 1 && agent != nil {
		for _, id := range agent.MemberIDs(ids) {
			if t := ids.TaskWithID(id); t != nil && slices.Contains(runningStates, t.TaskGoroutineState()) {
				running--
			}
		}
	}
	return running
}

var runningStates = []kernel.TaskGoroutineState{kernel.TaskGoroutineRunningSys, kernel.TaskGoroutineRunningApp}
