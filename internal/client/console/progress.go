package console

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	// quietTime keeps quick work from flickering.
	quietTime = 400 * time.Millisecond
	frameTime = 100 * time.Millisecond
)

// Progress shows on standard error, if that is a terminal, that work goes on. Bytes
// that are written to it count as done.
type Progress struct {
	label string

	mu          sync.Mutex
	timer       *time.Timer
	bar         *progressbar.ProgressBar
	done, total int64
	ended       bool
}

// Begin starts a Progress, which must be ended.
func Begin(label string) *Progress {
	p := &Progress{label: Printable(label), ended: !term.IsTerminal(int(os.Stderr.Fd()))}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(quietTime, p.draw)
	return p
}

func (p *Progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return
	}
	if p.bar == nil {
		total := p.total
		if total <= 0 {
			total = -1
		}
		counts := p.done > 0 || total > 0
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetDescription(p.label),
			progressbar.OptionSetWidth(20),
			progressbar.OptionSpinnerType(14),
			progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionShowBytes(counts),
			progressbar.OptionUseIECUnits(true),
			progressbar.OptionClearOnFinish(),
		)
	}
	_ = p.bar.Set64(p.done)
	// The bar draws itself only when its percentage changes.
	_ = p.bar.RenderBlank()
	p.timer.Reset(frameTime)
}

// Expect sets how many bytes there will be.
func (p *Progress) Expect(total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
	p.total, p.bar = total, nil
}

func (p *Progress) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += int64(len(data))
	return len(data), nil
}

// Warn prints a warning above the progress.
func (p *Progress) Warn(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
	Warn(err)
}

// End takes the progress off the screen.
func (p *Progress) End() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
	p.ended, p.bar = true, nil
}

func (p *Progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// Warn prints a line on standard error.
func Warn(err error) {
	fmt.Fprintln(os.Stderr, "hutch: warning:", Printable(err.Error()))
}
