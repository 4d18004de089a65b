package interpreter

import (
	"encoding/json"
	"errors"
	"os"
)

// openPipes joins a kernel that has no ZeroMQ library. It reads requests from
// one pipe, and writes Jupyter's messages to the other, one JSON object each.
// spawn is given the kernel's ends.
func (k *kernel) openPipes(spawn func(requests, messages *os.File) error) (*os.File, error) {
	theirRequests, requests, requestsErr := os.Pipe()
	messages, theirMessages, messagesErr := os.Pipe()
	k.closeAtEnd(requests, messages, theirRequests, theirMessages)
	if err := errors.Join(requestsErr, messagesErr); err != nil {
		return nil, err
	}
	if err := spawn(theirRequests, theirMessages); err != nil {
		return nil, err
	}
	go func() {
		for decoder := json.NewDecoder(messages); ; {
			var m message
			if decoder.Decode(&m) != nil {
				return
			}
			k.receive(m)
		}
	}()
	return requests, nil
}
