package console

import (
	"errors"
	"os"

	"golang.org/x/term"
)

// Interactive reports whether a person is at standard input.
func Interactive() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// Raw passes every key on as it is pressed, Ctrl-C included, until restore is called.
func Raw() (restore func(), _ error) {
	if !Interactive() {
		return nil, errors.New("standard input is not a terminal: leave out -t")
	}
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	return func() { _ = term.Restore(int(os.Stdin.Fd()), before) }, err
}

// Size gives the size of the user's terminal, or the customary one if there is none.
func Size() (cols, rows int) {
	for _, file := range []*os.File{os.Stdout, os.Stdin} {
		if cols, rows, err := term.GetSize(int(file.Fd())); err == nil && cols > 0 {
			return cols, rows
		}
	}
	return 80, 24
}
