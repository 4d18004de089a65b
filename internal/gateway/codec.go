package gateway

import (
	"encoding/base64"
	"errors"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"hutch/internal/gen/envdprocess"
)

// jsonCodec is Connect's own, but writes a process's output in one pass. The
// general encoder copies it three times, and looks through it for what to escape.
type jsonCodec struct{}

func (jsonCodec) Name() string { return "json" }

func (c jsonCodec) Marshal(message any) ([]byte, error) { return c.MarshalAppend(nil, message) }

func (jsonCodec) MarshalAppend(to []byte, message any) ([]byte, error) {
	if reply, ok := message.(interface {
		GetEvent() *envdprocess.ProcessEvent
	}); ok {
		data := reply.GetEvent().GetData()
		for channel, output := range map[string][]byte{"stdout": data.GetStdout(), "stderr": data.GetStderr(), "pty": data.GetPty()} {
			if len(output) > 0 {
				to = append(to, `{"event":{"data":{"`+channel+`":"`...)
				return append(base64.StdEncoding.AppendEncode(to, output), `"}}}`...), nil
			}
		}
	}
	return protojson.MarshalOptions{}.MarshalAppend(to, message.(proto.Message))
}

func (jsonCodec) Unmarshal(text []byte, message any) error {
	if len(text) == 0 {
		return errors.New("an empty body is not a JSON object")
	}
	return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(text, message.(proto.Message))
}
