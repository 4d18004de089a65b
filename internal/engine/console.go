package engine

import (
	"bufio"
	"errors"
	"io"
	"os"
	"syscall"
)

// The guest prints into a named pipe, which a later server can open again.
// The kernel holds it open, so its end of file is the end of the guest.
const consoleName = "console"

// maxLine is where a longer line is split.
const maxLine = 1024

// openConsole makes the pipe, listens to it, and gives the guest's end.
func (g *Guest) openConsole() (*os.File, error) {
	path := g.path(consoleName)
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	// For reading too, so that printing while no server listens is no error.
	guestEnd, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	if err := g.listen(); err != nil {
		return nil, errors.Join(err, guestEnd.Close())
	}
	return guestEnd, nil
}

func (g *Guest) listen() (err error) {
	if g.console, err = os.OpenFile(g.path(consoleName), os.O_RDONLY|syscall.O_NONBLOCK, 0); err != nil {
		return err
	}
	go func() {
		for lines := bufio.NewReaderSize(g.console, maxLine); ; {
			line, _, err := lines.ReadLine()
			if errors.Is(err, io.EOF) {
				g.markDone()
			}
			if err != nil {
				return
			}
			g.output(string(line))
		}
	}()
	return nil
}
