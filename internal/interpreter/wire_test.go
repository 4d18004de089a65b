package interpreter

import (
	"bytes"
	"encoding/json"
	"testing"
)

func TestDecodeNeedsTheRightKeyAndEveryFrame(t *testing.T) {
	frames, err := signingKey("right").encode("1", "stream", struct{}{}, map[string]string{"text": "hi"})
	if err != nil {
		t.Fatal(err)
	}
	if m, err := signingKey("right").decode(append([][]byte{[]byte("topic")}, frames...)); err != nil || m.Content.Text != "hi" {
		t.Errorf("got %+v, %v", m, err)
	}
	if _, err := signingKey("wrong").decode(frames); err == nil {
		t.Error("a message under another key was accepted")
	}
	for n := range frames {
		if _, err := signingKey("right").decode(frames[:n]); err == nil {
			t.Errorf("%d frames were accepted", n)
		}
	}
}

// Whatever a kernel publishes, the caller gets lines that it can parse.
func FuzzMessage(f *testing.F) {
	f.Add("execute_result", []byte(`{"data":{"text/plain":"'a'","image/png":"AA==","x/y":{"a":`+"\n"+`"é"}}}`))
	f.Add("display_data", []byte(`{"data":{"text/plain":["a"],"application/json":null,"type":"error"}}`))
	f.Add("error", []byte(`{"ename":"E","evalue":"\ud800","traceback":["\u001b[0;31mE\u001b[0m"]}`))
	f.Add("execute_input", []byte(`{"execution_count":1e99}`))
	f.Fuzz(func(t *testing.T, messageType string, body []byte) {
		const key = signingKey("key")
		head, _ := json.Marshal(header{Type: messageType})
		parts := [][]byte{head, []byte("{}"), []byte("{}"), body}
		m, err := key.decode(append([][]byte{delimiter, key.sign(parts)}, parts...))
		if err != nil || m.event() == nil {
			return
		}
		var reply bytes.Buffer
		stream := newEventStream(&reply, noFlush)
		stream.send(m.event())
		stream.end()
		if events := readEvents(t, &reply); len(events) != 2 || events[1].Type != "end_of_execution" {
			t.Errorf("got %+v", events)
		}
	})
}

func FuzzKernelSpec(f *testing.F) {
	f.Add([]byte("\ufeff" + `{"argv":["R","{connection_file}"],"language":"R","env":{"A":"${PATH}:$"}}` + "\r\n"))
	f.Add([]byte(`{"argv":[]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		spec, err := parseKernelSpec(data)
		if err != nil {
			return
		}
		argv, env := spec.command("file", &claim{Env: []string{"PATH=/bin"}})
		if len(argv) != len(spec.Argv) || len(env) != 1+len(spec.Env) {
			t.Errorf("%+v gave %q and %q", spec, argv, env)
		}
	})
}
