package interpreter

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"time"
)

// delimiter parts ZeroMQ's routing frames from the five of a Jupyter message:
// signature, header, parent header, metadata and content.
var delimiter = []byte("<IDS|MSG>")

type header struct {
	ID       string `json:"msg_id"`
	Type     string `json:"msg_type"`
	Session  string `json:"session"`
	Username string `json:"username"`
	Date     string `json:"date"`
	Version  string `json:"version"`
}

// A signingKey makes and checks the frames of Jupyter messages.
type signingKey string

func (key signingKey) sign(parts [][]byte) []byte {
	mac := hmac.New(sha256.New, []byte(key))
	for _, part := range parts {
		mac.Write(part)
	}
	return hex.AppendEncode(nil, mac.Sum(nil))
}

func (key signingKey) encode(id, messageType string, metadata, content any) ([][]byte, error) {
	head := header{id, messageType, "hutch", "hutch", time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"), "5.3"}
	var parts [][]byte
	for _, value := range []any{head, struct{}{}, metadata, content} {
		part, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return append([][]byte{delimiter, key.sign(parts)}, parts...), nil
}

func (key signingKey) decode(frames [][]byte) (message, error) {
	start := slices.IndexFunc(frames, func(frame []byte) bool { return bytes.Equal(frame, delimiter) })
	if start < 0 || len(frames) < start+6 {
		return message{}, errors.New("not a Jupyter message")
	}
	signature, parts := frames[start+1], frames[start+2:start+6]
	if !hmac.Equal(signature, key.sign(parts)) {
		return message{}, errors.New("wrong signature")
	}
	var head, parent header
	var body content
	err := errors.Join(json.Unmarshal(parts[0], &head), json.Unmarshal(parts[1], &parent), json.Unmarshal(parts[3], &body))
	return message{Parent: parent.ID, Type: head.Type, Content: body}, err
}
