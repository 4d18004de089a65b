package harness

import (
	"path/filepath"
	"strings"
	"testing"
)

// RunSDKSuites runs js/NAME.test.js as the subtest js/NAME, and python/test_NAME.py
// as python/NAME.
func RunSDKSuites(t *testing.T, server func(testing.TB) *Server) {
	for _, suite := range []struct {
		dir, prefix, suffix string
		command             []string
	}{
		{"js", "", ".test.js", []string{"node", "--test", "--test-reporter=spec", "--test-timeout=240000", "--test-force-exit"}},
		{"python", "test_", ".py", []string{"pytest", "--quiet", "--tb=short", "--durations=3"}},
	} {
		files, err := filepath.Glob(Path("test", suite.dir, suite.prefix+"*"+suite.suffix))
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			name := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(file), suite.prefix), suite.suffix)
			t.Run(suite.dir+"/"+name, func(t *testing.T) {
				t.Parallel()
				t.Log(server(t).Output(t, suite.command[0], append(suite.command[1:], file)...))
			})
		}
	}
}
