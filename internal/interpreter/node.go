package interpreter

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
)

// A nodeLink drives kernels/node.
type nodeLink struct {
	kernel   *kernel
	requests *json.Encoder
}

func startNode(dialect string) func(*kernel, string) (link, error) {
	return func(k *kernel, cwd string) (link, error) {
		if err := k.unpack("node"); err != nil {
			return nil, err
		}
		argv := []string{
			k.claim.lookPath("node"), "--disable-warning=ExperimentalWarning",
			// Stopping a busy loop unwinds the stack past Node's own bookkeeping.
			"--no-force-async-hooks-checks",
			filepath.Join(k.dir, "kernel.cjs"), dialect,
		}
		requests, err := k.openPipes(func(requests, messages *os.File) error {
			return k.spawn(cwd, argv, k.claim.Env, nil, requests, messages)
		})
		return nodeLink{k, json.NewEncoder(requests)}, err
	}
}

func (n nodeLink) submit(job cell) error { return n.requests.Encode(job) }

func (n nodeLink) interrupt(id string) {
	// The kernel ignores the signal, which is for the processes that it waits on.
	_ = n.requests.Encode(map[string]string{"interrupt": id})
	_ = n.kernel.signal(syscall.SIGINT)
}
