package sentry

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/marshal/primitive"
	"gvisor.dev/gvisor/pkg/sentry/arch"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
)

// The words of one call in a batch, as the agent's package batch describes them.
const (
	numberWord, firstArgWord, feedsWord, resultWord = 0, 1, 5, 6
	callWords                                       = 7

	maxBatch = 256
)

// batchable are calls that return to their caller and nowhere else.
var batchable = map[uintptr]bool{
	unix.SYS_OPENAT: true, unix.SYS_WRITE: true, unix.SYS_CLOSE: true, unix.SYS_NEWFSTATAT: true, unix.SYS_LISTXATTR: true,
	unix.SYS_SETGROUPS: true, unix.SYS_SETRESGID: true, unix.SYS_SETRESUID: true,
}

// offerBatches lets the agent make many system calls for one switch to this kernel.
// No other process may, because a batch would pass by its seccomp filter and its tracer.
func offerBatches(calls *kernel.SyscallTable) {
	offerToAgent(calls, "nfsservctl", func(t *kernel.Task, args arch.SyscallArguments) (uintptr, error) {
		words := make([]uint64, min(args[1].Uint64(), maxBatch)*callWords)
		if _, err := primitive.CopyUint64SliceIn(t, args[0].Pointer(), words); err != nil {
			return 0, err
		}
		made := runBatch(t, words)
		_, err := primitive.CopyUint64SliceOut(t, args[0].Pointer(), words)
		return made, err
	})
}

// runBatch stops before a call that it does not take, or that a signal or a
// checkpoint has interrupted. The agent then makes that one alone.
func runBatch(t *kernel.Task, words []uint64) (made uintptr) {
	for ; len(words) > 0; words, made = words[callWords:], made+1 {
		number, feeds := uintptr(words[numberWord]), words[feedsWord]
		if !batchable[number] || feeds >= uint64(len(words)/callWords) {
			break
		}
		var args arch.SyscallArguments
		for i, word := range words[firstArgWord:feedsWord] {
			args[i].Value = uintptr(word)
		}
		result, _, err := t.SyscallTable().Lookup(number)(t, number, args)
		if linuxerr.IsRestartError(err) {
			break
		} else if err != nil {
			result = -uintptr(kernel.ExtractErrno(err, int(number)))
		}
		words[resultWord] = uint64(result)
		for fed := range feeds {
			words[(fed+1)*callWords+firstArgWord] = uint64(result)
		}
	}
	return made
}
