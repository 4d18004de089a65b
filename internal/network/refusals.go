package network

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"
)

const (
	refusalsPerSecond = 10
	refusalBurst      = 100
	// Clients ask for several types of record at once, and try again at once.
	repeatWindow = time.Second
)

// refusalLog keeps a guest from flooding its sandbox's log.
type refusalLog struct {
	write   func(line string)
	limiter *rate.Limiter
	last    string
	lastAt  time.Time
	skipped int
}

// admit returns the line to write, or "".
func (g *refusalLog) admit(line string, now time.Time) string {
	if line == g.last && now.Sub(g.lastAt) < repeatWindow {
		return ""
	}
	if g.limiter == nil {
		g.limiter = rate.NewLimiter(refusalsPerSecond, refusalBurst)
	}
	if !g.limiter.AllowN(now, 1) {
		g.skipped++
		return ""
	}
	g.last, g.lastAt = line, now
	if g.skipped > 0 {
		line += fmt.Sprintf(" (%d earlier refusals were left out)", g.skipped)
		g.skipped = 0
	}
	return line
}

func (l *Link) refuse(what string, why error) {
	l.report(fmt.Sprintf("refused %s: %v", what, why))
}

func (l *Link) report(line string) {
	l.mu.Lock()
	line, write := l.log.admit(line, time.Now()), l.log.write
	l.mu.Unlock()
	if line != "" && write != nil {
		write(line)
	}
}
