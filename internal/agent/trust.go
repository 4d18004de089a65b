package agent

import (
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// extraCertificates lies where update-ca-certificates looks, so that a bundle
// which the guest rebuilds still holds them.
const extraCertificates = "/usr/local/share/ca-certificates/hutch.crt"

// systemBundles are the trust stores of Debian and Alpine, Red Hat, and SUSE.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
}

// trust keeps a claim's certificates in the guest's trust store.
type trust struct {
	root      string
	installed []byte
	env       map[string]string
}

// install replaces the certificates of the previous claim, and returns the
// variables for programs that do not read the system's store by themselves.
func (t *trust) install(certificates []byte) (map[string]string, error) {
	if len(certificates) > 0 {
		certificates = append(bytes.Clone(bytes.TrimSpace(certificates)), '\n')
	}
	if t.env == nil || !bytes.Equal(certificates, t.installed) {
		env, err := t.write(certificates)
		if err != nil {
			return map[string]string{}, err
		}
		t.installed, t.env = certificates, env
	}
	return maps.Clone(t.env), nil
}

func (t *trust) write(certificates []byte) (map[string]string, error) {
	env := map[string]string{}
	extra := filepath.Join(t.root, extraCertificates)
	previous := readRegular(extra)
	if len(previous) == 0 && len(certificates) == 0 {
		return env, nil
	}

	bundle, err := t.updateBundle(previous, certificates)
	if err != nil {
		return nil, err
	}
	if len(certificates) == 0 {
		return env, os.Remove(extra)
	}
	env["NODE_EXTRA_CA_CERTS"] = extraCertificates
	if bundle != "" {
		env["SSL_CERT_FILE"] = bundle
		env["REQUESTS_CA_BUNDLE"] = bundle
	}
	return env, replaceFile(extra, certificates)
}

// updateBundle returns the path of the system's bundle, if the image has one.
func (t *trust) updateBundle(previous, certificates []byte) (string, error) {
	for _, bundle := range systemBundles {
		path, err := filepath.EvalSymlinks(filepath.Join(t.root, bundle))
		if err != nil {
			continue
		}
		if len(previous) == 0 && isRegular(path) {
			return bundle, extendBundle(path, certificates)
		}
		content := bytes.Replace(readRegular(path), previous, nil, 1)
		return bundle, replaceFile(path, slices.Concat(bytes.TrimSpace(content), []byte("\n"), certificates))
	}
	return "", nil
}

// extendBundle keeps the bundle out of memory, where an idle agent would hold it for good.
func extendBundle(path string, certificates []byte) error {
	old, err := os.Open(path)
	if err != nil {
		return err
	}
	defer old.Close()
	return replaceFrom(path, io.MultiReader(old, strings.NewReader("\n"), bytes.NewReader(certificates)))
}
