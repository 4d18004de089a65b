package harness

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"testing"
)

// Object is a JSON object.
type Object = map[string]any

// Sandbox is what a create, a connect or a fork answers.
type Sandbox struct {
	ID           string `json:"sandboxID"`
	Token        string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`

	Server *Server `json:"-"`
}

// Create makes a sandbox from the base template, with the given fields of the
// request on top. It is killed when the test ends.
func (s *Server) Create(t testing.TB, fields Object) *Sandbox {
	t.Helper()
	body := Object{"templateID": "base", "timeout": 600}
	maps.Copy(body, fields)
	box := &Sandbox{Server: s}
	s.API(t, http.MethodPost, "/v2/sandboxes", body).Want(http.StatusCreated).JSON(box)
	t.Cleanup(func() {
		if s.Up() {
			s.API(t, http.MethodDelete, "/sandboxes/"+box.ID, nil)
		}
	})
	return box
}

// Request prepares a request to the sandbox's envd, as Server.API does for the API.
func (b *Sandbox) Request(t testing.TB, method, path string, body any, headers ...string) *http.Request {
	t.Helper()
	routing := []string{"E2b-Sandbox-Id", b.ID, "E2b-Sandbox-Port", "49983", "X-Access-Token", b.Token}
	return b.Server.request(t, method, path, body, append(routing, headers...))
}

// Envd sends a Request and reads the reply.
func (b *Sandbox) Envd(t testing.TB, method, path string, body any, headers ...string) Response {
	t.Helper()
	return b.Server.do(t, b.Request(t, method, path, body, headers...))
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs a script that must succeed, and returns its standard output.
func (b *Sandbox) Run(t testing.TB, script string) string {
	t.Helper()
	result := b.Exec(t, script)
	if result.ExitCode != 0 {
		t.Fatalf("%s: %+v", script, result)
	}
	return result.Stdout
}

// Exec runs a script as the SDKs do, under the default account.
func (b *Sandbox) Exec(t testing.TB, script string) (result Result) {
	t.Helper()
	message, err := json.Marshal(Object{"process": Object{"cmd": "/bin/bash", "args": []string{"-l", "-c", script}}, "stdin": false})
	must(t, err)
	stream := b.Envd(t, http.MethodPost, "/process.Process/Start", Frame(0, message),
		"Content-Type", "application/connect+json").Want(http.StatusOK).Body
	if result, err = ParseResult(stream); err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return result
}

// ParseResult reads the reply to a process's Start.
func ParseResult(stream []byte) (result Result, _ error) {
	for len(stream) >= frameHeader {
		end := frameHeader + binary.BigEndian.Uint32(stream[1:])
		var frame struct {
			Error json.RawMessage
			Event struct {
				Data struct{ Stdout, Stderr []byte }
				End  *struct{ ExitCode int }
			}
		}
		if err := json.Unmarshal(stream[frameHeader:end], &frame); err != nil {
			return result, err
		}
		stream = stream[end:]
		result.Stdout += string(frame.Event.Data.Stdout)
		result.Stderr += string(frame.Event.Data.Stderr)
		if frame.Error != nil {
			return result, errors.New(string(frame.Error))
		}
		if frame.Event.End != nil {
			result.ExitCode = frame.Event.End.ExitCode
			return result, nil
		}
	}
	return result, fmt.Errorf("the stream ended before the process did: %+v", result)
}

const frameHeader = 5

// Frame wraps one message of a Connect stream.
func Frame(flags byte, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(message))), message...)
}
