package api

import (
	"bytes"
	"encoding/json"
	"testing"

	"hutch/internal/gen/sandboxesapi"
	"hutch/internal/sandbox"
)

// A sandbox's description holds no password, and makes a sandbox with the same description.
func FuzzNetworkOptions(f *testing.F) {
	for _, seed := range []string{
		`null`, `{"allowPublicTraffic":false,"maskRequestHost":"a:${PORT}","dnsServers":[],"denyOut":["0.0.0.0/0"],"allowOut":["*.A.test"]}`,
		`{"rules":{"A.test.":[{"transform":{"headers":{"a":"b"}}}],"b.test":[{}],"c.test":null}}`, `{"rules":{"A.test":[],"a.test":[]}}`,
		`{"egressProxy":{"address":"p:1","username":"u","password":"p","tls":{"enabled":true,"serverName":"n"}}}`,
	} {
		f.Add([]byte(seed))
	}
	describe := func(options []byte) (described []byte, settings sandbox.Settings, err error) {
		if err = parseNetworkSettings(&sandboxesapi.CreateRequest{Network: options}, &settings); err == nil {
			described, err = json.Marshal(describeNetwork(settings.Network))
		}
		return described, settings, err
	}
	f.Fuzz(func(t *testing.T, options []byte) {
		first, _, err := describe(options)
		if err != nil {
			return
		}
		second, settings, err := describe(first)
		if err != nil || !bytes.Equal(first, second) {
			t.Fatalf("%s is described as %s, and that as %s, %v", options, first, second, err)
		}
		if proxy := settings.Network.Egress.Proxy; proxy != nil && proxy.Password != "" {
			t.Errorf("%s shows the password", first)
		}
	})
}
