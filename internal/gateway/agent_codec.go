package gateway

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// maxAgentItems bounds the inner messages and list items of one message. Each
	// can take two bytes on the wire and a hundred times that in memory.
	maxAgentItems = 1 << 18
	minItemBytes  = 2
)

// agentCodec is binary protobuf that counts a message's items before it makes them.
type agentCodec struct{}

func (agentCodec) Name() string { return "proto" }

func (agentCodec) Marshal(message any) ([]byte, error) { return proto.Marshal(message.(proto.Message)) }

func (agentCodec) Unmarshal(wire []byte, message any) error {
	into := message.(proto.Message)
	if len(wire) > maxAgentItems*minItemBytes && countItems(wire, into.ProtoReflect().Descriptor()) > maxAgentItems {
		return errManyItems
	}
	return proto.Unmarshal(wire, into)
}

// countItems stops at a malformed field, as decoding does. No message of the
// agent's contains its own type, so the depth is bounded.
func countItems(wire []byte, shape protoreflect.MessageDescriptor) (count int) {
	for len(wire) > 0 && count <= maxAgentItems {
		number, kind, size := protowire.ConsumeField(wire)
		if size < 0 {
			break
		}
		switch field := shape.Fields().ByNumber(number); {
		case field == nil:
		case field.Message() != nil && kind == protowire.BytesType:
			_, _, tagSize := protowire.ConsumeTag(wire)
			inner, _ := protowire.ConsumeBytes(wire[tagSize:])
			count += 1 + countItems(inner, field.Message())
		case field.IsList():
			count++
		}
		wire = wire[size:]
	}
	return count
}
