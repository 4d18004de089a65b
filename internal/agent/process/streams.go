package process

import (
	"math"
	"os"
	"slices"
	"strconv"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"hutch/internal/agent/account"
	"hutch/internal/gen/hutchv1"
)

// streams is both ends of a process's standard streams. The child's ends belong
// to its account, or it could not open /dev/stdout and the like.
type streams struct {
	terminal bool
	child    [3]uintptr
	// opened has each of the child's descriptors once.
	opened []int
	// input is nil for /dev/null. A terminal is both the input and the one output,
	// and hangs up once both are closed.
	input   *os.File
	outputs []*os.File
}

func openStreams(req *hutchv1.StartRequest, owner *account.Account) (*streams, error) {
	s := &streams{terminal: req.GetTerminal() != nil}
	var err error
	if s.terminal {
		err = s.openTerminal(req.GetTerminal(), owner)
	} else {
		err = s.openPipes(req.GetStdin(), owner)
	}
	if err != nil {
		s.closeChildEnds()
		s.closeOwnEnds()
		return nil, failure(startCode(err), "cannot open the process's input and output: %w", err)
	}
	return s, nil
}

func (s *streams) openPipes(stdin bool, owner *account.Account) (err error) {
	if stdin {
		s.input, err = s.openPipe(unix.Stdin, owner)
	} else {
		err = s.openChildEnd("/dev/null", unix.Stdin)
	}
	if err != nil {
		return err
	}
	for _, number := range []int{unix.Stdout, unix.Stderr} {
		file, err := s.openPipe(number, owner)
		if err != nil {
			return err
		}
		s.outputs = append(s.outputs, file)
	}
	return nil
}

// openPipe returns the agent's end of a pipe that the child gets as number.
func (s *streams) openPipe(number int, owner *account.Account) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	own, theirs := ends[0], ends[1]
	if number == unix.Stdin {
		own, theirs = theirs, own
	}
	s.child[number], s.opened = uintptr(theirs), append(s.opened, theirs)

	_, err := unix.FcntlInt(uintptr(own), unix.F_SETFL, unix.O_NONBLOCK)
	if err == nil {
		err = unix.Fchown(theirs, int(owner.UID), int(owner.GID))
	}
	if err != nil {
		_ = unix.Close(own)
		return nil, err
	}
	return os.NewFile(uintptr(own), "pipe"), nil
}

// openTerminal is not left to creack/pty, whose master blocks a thread and
// ignores deadlines.
func (s *streams) openTerminal(size *hutchv1.TerminalSize, owner *account.Account) error {
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	s.input = os.NewFile(uintptr(master), "terminal")
	screen, err := duplicate(s.input)
	if err != nil {
		return err
	}
	s.outputs = []*os.File{os.NewFile(uintptr(screen), "terminal")}

	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return err
	}
	if err := s.openChildEnd("/dev/pts/"+strconv.Itoa(int(number)), unix.Stdin, unix.Stdout, unix.Stderr); err != nil {
		return err
	}
	if err := unix.Fchown(s.opened[0], int(owner.UID), -1); err != nil {
		return err
	}
	return setSize(s.input, size)
}

func (s *streams) openChildEnd(path string, numbers ...int) error {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: path, Err: err}
	}
	s.opened = append(s.opened, fd)
	for _, number := range numbers {
		s.child[number] = uintptr(fd)
	}
	return nil
}

func (s *streams) closeChildEnds() {
	for _, fd := range s.opened {
		_ = unix.Close(fd)
	}
}

func (s *streams) closeOwnEnds() {
	for _, file := range append(slices.Clip(s.outputs), s.input) {
		_ = file.Close()
	}
}

func setSize(terminal *os.File, size *hutchv1.TerminalSize) error {
	if max(size.GetCols(), size.GetRows()) > math.MaxUint16 {
		return failure(connect.CodeInvalidArgument, "a terminal has at most %d columns and rows", math.MaxUint16)
	}
	raw, err := terminal.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(size.GetCols()), Row: uint16(size.GetRows())})
	})
	if closed != nil {
		return failure(connect.CodeFailedPrecondition, "the terminal is closed")
	}
	return err
}
