package gateway

import (
	"cmp"

	"hutch/internal/share"
)

// Limits are those that an operator can change. Zero means the default.
type Limits struct {
	// MessageBytes bounds one request message, after decompression.
	MessageBytes int64
	// UploadBytes bounds one uploaded file, after decompression.
	UploadBytes int64
	// Requests bounds the requests and streams that are open to one sandbox's agent.
	Requests int64
	// MemoryBytes bounds what all requests with an access token hold, and again what the rest do.
	MemoryBytes int64
}

func (l Limits) withDefaults() Limits {
	return Limits{
		MessageBytes: cmp.Or(l.MessageBytes, 4<<20),
		UploadBytes:  cmp.Or(l.UploadBytes, 1<<30),
		Requests:     cmp.Or(l.Requests, 1024),
		// The least leaves one sandbox room for the largest message.
		MemoryBytes: cmp.Or(l.MemoryBytes, max(share.Memory()/8, 512<<20)),
	}
}
