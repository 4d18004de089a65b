package test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"hutch/test/harness"
	"hutch/test/internet"
)

// onlineServer is a server in a namespace of its own, wired to the test hosts.
type onlineServer struct {
	*harness.Server
	world *internet.Internet
}

func TestEgress(t *testing.T) {
	t.Parallel()
	netns := internet.NewNamespace(t)
	world := internet.Attach(t, netns)
	world.ServeMirror(t)
	s := onlineServer{world: world, Server: harness.Start(t, harness.Options{Netns: netns, Args: []string{
		"--dns", internet.DNS, "--ca-file", world.CAFile, "--max-connections", "32", "--pool-size", "1",
	}})}
	// In turn, because they count visits to the same hosts and restart the server.
	t.Run("tools", s.testTools)
	t.Run("never reachable", s.testNeverReachable)
	t.Run("domains", s.testDomains)
	t.Run("updates", s.testUpdates)
	t.Run("socks", s.testSocks)
	t.Run("secrets", s.testSecrets)
	t.Run("identity", s.testIdentity)
	t.Run("SDK", func(t *testing.T) { t.Log(s.Output(t, "node", "--test", "test/js/online/egress.js")) })
	t.Run("pause, fork and crash", s.testPolicyLasts)
	t.Run("operator", s.testOperator)
}

// seenBy runs curl in a sandbox, and returns what the web server saw.
func seenBy(t *testing.T, box *harness.Sandbox, curlArgs string) (seen internet.Request) {
	t.Helper()
	output := box.Run(t, "curl -sS --fail-with-body "+curlArgs)
	if err := json.Unmarshal([]byte(output), &seen); err != nil {
		t.Fatalf("%v in %s", err, output)
	}
	return seen
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if strings.TrimSpace(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// wantRefusal runs curl, which must fail for a reason that the sandbox's log gives.
func wantRefusal(t *testing.T, box *harness.Sandbox, curlArgs, reason string) {
	t.Helper()
	const timedOut = 28
	if result := box.Exec(t, "curl -sSf --max-time 60 "+curlArgs); result.ExitCode == 0 || result.ExitCode == timedOut {
		t.Errorf("curl %s was not refused: %+v", curlArgs, result)
	}
	wantInSandboxLog(t, box, reason)
}

func wantInSandboxLog(t *testing.T, box *harness.Sandbox, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		log := box.Server.API(t, http.MethodGet, "/v2/sandboxes/"+box.ID+"/logs", nil).Want(http.StatusOK).Body
		if !strings.Contains(string(log), text) {
			return fmt.Errorf("the log lacks %q: %s", text, log)
		}
		return nil
	})
}

func updateNetwork(t *testing.T, box *harness.Sandbox, settings harness.Object) {
	t.Helper()
	box.Server.API(t, http.MethodPut, "/sandboxes/"+box.ID+"/network", settings).Want(http.StatusNoContent)
}

func onlyDomains(domains ...string) harness.Object {
	return harness.Object{"allowOut": domains, "denyOut": []string{"0.0.0.0/0"}}
}

func (s onlineServer) testTools(t *testing.T) {
	// Under a rule, the tools must also accept the certificate that Hutch shows them.
	for name, network := range map[string]harness.Object{"default": nil, "rule": {"rules": headerRule("web.test", "X-Key", "value")}} {
		t.Run(name, func(t *testing.T) {
			box := s.Create(t, harness.Object{"network": network})
			wantText(t, box.Run(t, "env | grep -ci proxy || true"), "0")
			wantText(t, seenBy(t, box, "https://web.test").Client, internet.Host)
			wantText(t, box.Run(t, "pip install -q --no-cache-dir -i https://web.test/mirror/pypi greeting && python3 -m greeting"), "from pip")
			wantText(t, box.Run(t, "npm install --silent --no-audit --registry https://web.test/mirror/npm greeting && node node_modules/greeting"), "from npm")
			wantText(t, box.Run(t, "git clone -q https://web.test/mirror/greeting.git && cat greeting/greeting"), "from git")
			if network == nil {
				wantText(t, box.Run(t, `sudo sh -ec 'rm -f /etc/apt/sources.list.d/*
					echo "deb [trusted=yes] http://web.test/mirror/apt ./" >/etc/apt/sources.list
					apt-get update -qq; apt-get install -qq greeting' >&2 && cat /usr/share/greeting`), "from apt")
			}
		})
	}
}

func (s onlineServer) testNeverReachable(t *testing.T) {
	var onHost net.Listener
	if err := harness.InNetns(s.Netns, func() (err error) { onHost, err = net.Listen("tcp4", ":8080"); return err }); err != nil {
		t.Fatal(err)
	}
	defer onHost.Close()
	internet.Serve(onHost, func(net.Conn) { t.Error("a sandbox reached the host") })
	_, hutchPort, _ := net.SplitHostPort(strings.TrimPrefix(s.URL, "http://"))

	box := s.Create(t, harness.Object{"network": harness.Object{"allowOut": []string{"0.0.0.0/0", "10.0.0.0/8"}}})
	wantRefusal(t, box, internet.Host+":8080", "is the host's own address")
	wantRefusal(t, box, internet.HostPrivate+":8080", "10.9.0.1 is a private address")
	wantRefusal(t, box, internet.Private, "10.9.0.10 is a private address")
	wantRefusal(t, box, "private.test", "lookup of private.test")
	// The guest's gateway, which is also its name server.
	wantRefusal(t, box, "$(awk '{print $2}' /etc/resolv.conf):"+hutchPort+"/health", ":"+hutchPort+": ")
	wantText(t, fmt.Sprint(s.world.Visits(internet.Private)), "0")

	wantText(t, box.Run(t, `python3 -c '
import socket
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.settimeout(60)
udp.connect(("web.test", 443))
udp.send(b"hello")
try: udp.recv(1)
except ConnectionRefusedError: print("no UDP")

held = []
try:
    while len(held) < 40:
        conn = socket.create_connection(("web.test", 7))
        conn.send(b"x")
        conn.recv(1)
        held.append(conn)
except ConnectionError: print(len(held))'`), "no UDP\n32")
	wantInSandboxLog(t, box, "refused UDP to 203.0.113.10:443")
	wantInSandboxLog(t, box, "limit of 32 connections")
}

func (s onlineServer) testDomains(t *testing.T) {
	box := s.Create(t, harness.Object{"network": onlyDomains("*.Web.test", "rebound.test")})
	visits := s.world.Visits(internet.Other) + s.world.Visits(internet.Private)
	wantText(t, seenBy(t, box, "https://api.web.test").Server, internet.Web)
	wantText(t, seenBy(t, box, "https://api.web.test --resolve api.web.test:443:"+internet.Other).Server, internet.Web)
	wantRefusal(t, box, "https://other.test --resolve other.test:443:"+internet.Other, "connection to other.test")
	wantRefusal(t, box, "http://unlisted.test", "lookup of unlisted.test")
	s.world.SetName("rebound.test", internet.Private)
	wantRefusal(t, box, "http://rebound.test --resolve rebound.test:80:"+internet.Web, "the address of rebound.test is a private address")
	if s.world.WasAsked("unlisted.test") || s.world.Visits(internet.Other)+s.world.Visits(internet.Private) != visits {
		t.Error("something got past the list")
	}
}

// holdConnection starts a process that keeps a connection to a host's echo port,
// and writes how that ended to ~/NAME.
func holdConnection(t *testing.T, box *harness.Sandbox, host, name string) {
	t.Helper()
	box.Run(t, fmt.Sprintf(`exec 3<>/dev/tcp/%s/7; echo hello >&3; read -r <&3; (cat <&3 >%[2]s.part 2>&1; mv %[2]s.part %[2]s) &>/dev/null &`, host, name))
}

func wantCut(t *testing.T, box *harness.Sandbox, name string) {
	t.Helper()
	ending := box.Run(t, fmt.Sprintf("for i in $(seq 600); do [ -e %s ] && break; sleep 0.1; done; cat %[1]s", name))
	if !strings.Contains(ending, "reset") && !strings.Contains(ending, "abort") {
		t.Errorf("the connection ended with %q, and not an error", ending)
	}
}

func (s onlineServer) testUpdates(t *testing.T) {
	box := s.Create(t, harness.Object{"allow_internet_access": false})
	wantRefusal(t, box, internet.Web, "policy denies it")
	wantRefusal(t, box, "offline.test", "lookup of offline.test")
	if s.world.WasAsked("offline.test") {
		t.Error("DNS works with the internet off")
	}
	updateNetwork(t, box, harness.Object{})
	holdConnection(t, box, internet.Web, "kept")
	holdConnection(t, box, internet.Other, "cut")
	updateNetwork(t, box, harness.Object{"denyOut": []string{"203.0.113.0/24"}, "allowOut": []string{internet.Web}})
	wantCut(t, box, "cut")
	box.Run(t, "test ! -e kept")
	wantInSandboxLog(t, box, "cut the connection to 203.0.113.11:7")
}

func (s onlineServer) testSocks(t *testing.T) {
	stop := s.world.StartSocks(t)
	proxy := harness.Object{
		"address": internet.SocksTLS, "username": internet.ProxyUser, "password": internet.ProxyPassword,
		"tls": harness.Object{"enabled": true, "caCert": s.world.CA},
	}
	box := s.Create(t, harness.Object{"network": harness.Object{"egressProxy": proxy}})
	wantText(t, seenBy(t, box, "https://web.test").Client, internet.Proxy)
	if details := s.API(t, http.MethodGet, "/sandboxes/"+box.ID, nil).Body; strings.Contains(string(details), internet.ProxyPassword) {
		t.Errorf("the password is in %s", details)
	}
	visits := s.world.Visits(internet.Web)
	stop()
	wantRefusal(t, box, "https://web.test", "the SOCKS5 proxy "+internet.SocksTLS)
	updateNetwork(t, box, harness.Object{"egressProxy": harness.Object{"address": internet.Private + ":7"}})
	wantRefusal(t, box, "https://web.test", "10.9.0.10 is a private address")
	if s.world.Visits(internet.Web) != visits {
		t.Error("a connection went around the proxy")
	}
}

func (s onlineServer) testPolicyLasts(t *testing.T) {
	s.API(t, http.MethodPost, "/secrets", harness.Object{"name": "lasting", "value": "before"}).Want(http.StatusCreated)
	box := s.Create(t, nil)
	network := onlyDomains("web.test", internet.Web)
	network["rules"] = headerRule("web.test", "X-Key", "${e2b.secrets.lasting}")
	updateNetwork(t, box, network)
	visits := s.world.Visits(internet.Other)
	// It tries all along, so it would catch any moment in which the policy did not hold.
	box.Run(t, `python3 -c '
import socket, time
while True:
    with socket.socket() as conn: conn.connect_ex(("`+internet.Other+`", 7))
    time.sleep(0.02)' &>/dev/null &`)
	check := func(box *harness.Sandbox, value string) {
		t.Helper()
		wantText(t, seenBy(t, box, "https://web.test").Header.Get("X-Key"), value)
		wantInSandboxLog(t, box, "refused connection to 203.0.113.11:7")
	}
	check(box, "before")

	holdConnection(t, box, internet.Web, "paused")
	s.API(t, http.MethodPost, "/sandboxes/"+box.ID+"/pause", nil).Want(http.StatusNoContent)
	s.API(t, http.MethodPut, "/sandboxes/"+box.ID+"/network", "{}").Want(http.StatusConflict)
	s.API(t, http.MethodPost, "/secrets/lasting", harness.Object{"value": "after"}).Want(http.StatusOK)
	s.API(t, http.MethodPost, "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600}).Want(http.StatusCreated)
	wantCut(t, box, "paused")
	check(box, "after")

	var forks []struct{ Sandbox *harness.Sandbox }
	s.API(t, http.MethodPost, "/sandboxes/"+box.ID+"/fork", harness.Object{"timeout": 600}).Want(http.StatusCreated).JSON(&forks)
	fork := forks[0].Sandbox
	fork.Server = s.Server
	defer s.API(t, http.MethodDelete, "/sandboxes/"+fork.ID, nil)
	check(fork, "after")

	holdConnection(t, box, internet.Web, "crashed")
	s.Kill(t)
	s.Start(t)
	wantCut(t, box, "crashed")
	check(box, "after")
	check(fork, "after")
	if s.world.Visits(internet.Other) != visits {
		t.Error("a denied host was reached")
	}
}

func (s onlineServer) testOperator(t *testing.T) {
	proxy := s.world.StartCompanyProxy(t)
	s.Stop(t)
	s.Args = slices.Concat(s.Args, []string{
		"--egress-proxy", proxy.URL, "--allow-private", "10.9.0.0/24", "--no-proxy", "10.0.0.0/8", "--block", internet.Other + "/32",
	})
	s.Start(t)
	box := s.Create(t, nil)
	wantText(t, seenBy(t, box, "https://web.test").Client, internet.Proxy)
	wantText(t, seenBy(t, box, "http://web.test").Client, internet.Proxy)
	wantText(t, seenBy(t, box, "https://private.test").Client, internet.HostPrivate)
	wantRefusal(t, box, internet.HostPrivate, "the host's own address")
	wantRefusal(t, box, internet.Other, "blocked by the operator")
}
