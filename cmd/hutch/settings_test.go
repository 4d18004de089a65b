package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func parseWithFile(t *testing.T, text string, args ...string) (*commands, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hutch.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HUTCH_CONFIG", path)
	var cli commands
	_, err := kong.Must(&cli, kong.DefaultEnvars("HUTCH")).Parse(args)
	return &cli, err
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("HUTCH_POOL_SIZE", "2")
	t.Setenv("HUTCH_DOMAIN", "variable.test")
	const file = "\ufeff# as Notepad saves it\r\npool-size: 1\r\ndomain: file.test\r\nlisten: :8080\r\nkeep-running: yes\r\n" +
		"data-dir: /srv/a b\r\nblock:\r\n  - 10.0.0.0/8\r\n  - fd00::/8\r\ndns: 10.0.0.1,10.0.0.2\r\nlog-level: warn\r\n"
	cli, err := parseWithFile(t, file, "serve", "--domain=flag.test")
	if err != nil {
		t.Fatal(err)
	}
	s := cli.Serve
	got := fmt.Sprintln(s.Domain, s.PoolSize, s.Listen, s.KeepRunning, cli.DataDir, s.Network.Block, s.Network.DNS, s.Monitoring.LogLevel, s.Limits.MaxBodyMiB)
	if want := "flag.test 2 :8080 true /srv/a b [10.0.0.0/8 fd00::/8] [10.0.0.1 10.0.0.2] WARN 1\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	if cli, err = parseWithFile(t, file, "env"); err != nil || cli.DataDir != "/srv/a b" {
		t.Errorf("hutch env looks in %q: %v", cli.DataDir, err)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"\npool-sise: 1":               `hutch.yaml: line 2: "pool-sise" is not a setting: did you mean pool-size?`,
		"HUTCH_DATA_DIR: /srv":         "did you mean data-dir?",
		"colour-of-the-walls: red":     "`hutch serve --help` lists them",
		"domain: a\n---\npool-sise: 1": `line 3: "pool-sise"`,
		"config: /other":               `"config" is not a setting`,
		"pool-size: many":              "line 1: pool-size: ",
		"block: [10.0.0.0/88]":         "line 1: block: ",
		"pool-size: 1\npool-size: 2":   "line 2: pool-size is set twice",
		"data-dir:":                    "data-dir: it has no value",
		"listen: [a, b]":               "listen: it takes one value",
		"HUTCH_POOL_SIZE=1":            "write each setting as `name: value`",
		"listen: 'open":                "hutch.yaml: yaml: ",
		"max-body-mib: 0":              "cannot be zero",
		strings.Repeat("#\n", 1<<19+1): "larger than 1 MiB",
	} {
		if _, err := parseWithFile(t, text, "serve"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
	if _, err := parseWithFile(t, "", "serve", "--config=/no/such.yaml"); err == nil || !strings.Contains(err.Error(), "/no/such.yaml") {
		t.Errorf("a file that is missing: %v", err)
	}
}

func TestMisspeltVariableIsNamed(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "10.0.0.1")
	for _, name := range []string{"HUTCH_SERVICE_HOST", "HUTCH_PORT", "HUTCH_PORT_3773_TCP_ADDR"} {
		t.Setenv(name, "from a pod's service links")
	}
	if _, err := parseWithFile(t, "", "serve"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HUTCH_DATADIR", "/srv")
	const want = "the variable HUTCH_DATADIR is not a setting: did you mean HUTCH_DATA_DIR?"
	if _, err := parseWithFile(t, "", "env"); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestPackagedFileWorksWithItsExamplesOn(t *testing.T) {
	text, err := os.ReadFile("../../packaging/hutch.yaml")
	if err != nil {
		t.Fatal(err)
	}
	_, examples, _ := strings.Cut(string(text), "\n\n")
	if _, err := parseWithFile(t, string(text), "serve"); err != nil {
		t.Error(err)
	}
	if cli, err := parseWithFile(t, strings.ReplaceAll(examples, "# ", ""), "serve"); err != nil || len(cli.Serve.Network.AllowPrivate) != 2 {
		t.Errorf("%v, %v", cli.Serve.Network.AllowPrivate, err)
	}
}

func FuzzSettings(f *testing.F) {
	settings := map[string]*kong.Flag{}
	for _, flag := range kong.Must(&serveCommand{}).Model.Flags {
		settings[flag.Name] = flag
	}
	for _, seed := range []string{"", "---\n", "pool-size: 1\r\n", "block: &a [10.0.0.0/8]\ndns: *a", "? [a]\n: b", "!!null [a]", "dns: [[a], ~]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		values, _ := parseSettings(text, settings)
		for name := range values {
			if settings[name] == nil {
				t.Errorf("%q was taken for a setting", name)
			}
		}
	})
}
