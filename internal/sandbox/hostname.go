package sandbox

import (
	"regexp"
	"strings"
)

const maxHostname = 253

// The last label starts with a letter, which rules out every way of writing an address.
var hostname = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}$`)

// Hostname returns a DNS name in lower case and without a final dot, or "" if
// it is not one.
func Hostname(name string) string {
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	if len(name) > maxHostname || !hostname.MatchString(name) {
		return ""
	}
	return name
}
