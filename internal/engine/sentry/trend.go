package sentry

const (
	// steadyLooks is how many looks in a row must find memory over the limit and
	// not falling. Freed pages go back to the host in the background, and nobody
	// should die for those.
	steadyLooks = 2
	// reliefLooks is how long a kill is given to bring memory down.
	reliefLooks = 25
	// regrowth after a kill shows that another process is at it too.
	regrowth = 128 << 20
)

// usageTrend decides from successive looks at memory when a process must die.
type usageTrend struct {
	last     int64
	steady   int   // Looks in a row that were over the limit and not falling.
	atKill   int64 // Memory at the last kill, until it is under the limit again.
	patience int   // Looks that the last kill is still given.
}

// over reports whether the last look was over the limit.
func (u *usageTrend) over(limit int64) bool { return u.last > limit }

// calls takes a look and reports whether it calls for a kill. dying says that
// the last victim has not let go of its memory yet.
func (u *usageTrend) calls(used, limit int64, dying bool) bool {
	falling := used < u.last
	u.last = used
	switch {
	case used <= limit:
		*u = usageTrend{last: used}
		return false
	case falling:
		u.steady = 0
		return false
	case u.patience > 0 && used < u.atKill+regrowth:
		if !dying {
			u.patience--
		}
		return false
	}
	if u.steady++; u.steady < steadyLooks {
		return false
	}
	u.steady, u.atKill, u.patience = 0, used, reliefLooks
	return true
}
