package sentry

// Spinning is how a stub and the kernel wait for each other.
type Spinning int

const (
	// Sleep needs only one processor.
	Sleep Spinning = iota
	// Spin needs two for each task.
	Spin
	// SpinIfQuicker leaves it to gVisor, which times each switch.
	SpinIfQuicker
)

const (
	// Work is parallel after two looks that find two tasks running, or one that finds three.
	surplusFade, parallelAbove, serialBelow = 3, 0.5, 0.2
	// In a storm each call comes so soon that to spin for it may be quickest.
	stormAbove = 400
	// retryLooks follow a try at spinning that was slower, as on a host that is short of processors.
	retryLooks = 10
)

// activity is what a guest did between two looks.
type activity struct {
	running int
	calls   int32
	// relaying is whether the agent was at work, which the second processor would be taken from.
	relaying bool
}

// need decides from successive looks whether a guest does better on several processors.
type need struct {
	// surplus is the recent number of running tasks beyond one.
	surplus  float64
	parallel bool
	// pace is the calls that a storm made before it spun, and zero if it does not.
	pace int32
	// gained is whether the spinning has kept up with that.
	gained  bool
	retryIn int
}

func (n *need) spinning() Spinning {
	switch {
	case n.parallel:
		return SpinIfQuicker
	case n.pace > 0:
		return Spin
	default:
		return Sleep
	}
}

func (n *need) note(a activity) {
	n.surplus += (float64(min(max(a.running-1, 0), 2)) - n.surplus) / surplusFade
	n.parallel = n.surplus > parallelAbove || n.parallel && n.surplus > serialBelow
	switch {
	case n.retryIn > 0:
		n.retryIn--
	case a.relaying || n.parallel:
		n.pace = 0
	case a.calls < n.pace:
		if n.pace = 0; !n.gained {
			n.retryIn = retryLooks
		}
	case n.pace > 0:
		n.gained = true
	case a.calls > stormAbove:
		n.pace, n.gained = a.calls, false
	}
}
