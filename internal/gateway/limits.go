package gateway

import "cmp"

// Limits are those that an operator can change. Zero means the default.
type Limits struct {
	// MessageBytes bounds one request message, after decompression.
	MessageBytes int64
	// UploadBytes bounds one uploaded file, after decompression.
	UploadBytes int64
	// Requests bounds the requests and streams that are open to one sandbox's agent.
	Requests int64
}

func (l Limits) withDefaults() Limits {
	return Limits{
		MessageBytes: cmp.Or(l.MessageBytes, 4<<20),
		UploadBytes:  cmp.Or(l.UploadBytes, 1<<30),
		Requests:     cmp.Or(l.Requests, 1024),
	}
}
