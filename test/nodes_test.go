package test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"hutch/test/harness"
)

func TestNodesCommands(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	box := s.Create(t, nil)
	s.API(t, "GET", "/admin/nodes", nil).Want(http.StatusUnauthorized)
	for args, want := range map[string]string{
		"drain local --wait 1ms": "still runs 1 sandboxes", "drain other": `node "other" was not found`, "lose local": "answers",
	} {
		if got := s.Refusal(t, "hutch", strings.Fields("nodes "+args)...); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
	if list := s.Output(t, "hutch", "nodes", "list"); !regexp.MustCompile(`local +- +draining +1 +[\d.]+ [MG]iB`).MatchString(list) {
		t.Errorf("the list is %q", list)
	}
	box.Run(t, "true")
	s.API(t, "POST", "/v2/sandboxes", harness.Object{"templateID": "base"}).WantError(http.StatusServiceUnavailable, "drained")

	s.API(t, "POST", "/sandboxes/"+box.ID+"/pause", nil).Want(http.StatusNoContent)
	s.Output(t, "hutch", "nodes", "drain", "local")
	s.Output(t, "hutch", "nodes", "undrain", "local")
	s.API(t, "POST", "/v2/sandboxes/"+box.ID+"/connect", nil).Want(http.StatusCreated)
}
