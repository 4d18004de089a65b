package agent

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var hostEntries = []struct{ address, name string }{
	{"127.0.0.1", "localhost"},
	{"::1", "localhost"},
	{"127.0.1.1", "sandbox"},
}

// configureNames points the resolver at the node, and adds to /etc/hosts what
// it lacks. Lines that the sandbox's owner wrote there stay.
func configureNames(root string) error {
	hostsPath := filepath.Join(root, "etc/hosts")
	hosts := string(readRegular(hostsPath))
	if hosts != "" && !strings.HasSuffix(hosts, "\n") {
		hosts += "\n"
	}
	for _, entry := range hostEntries {
		if !hasHost(hosts, entry.address, entry.name) {
			hosts += entry.address + "\t" + entry.name + "\n"
		}
	}
	return errors.Join(
		replaceFile(hostsPath, []byte(hosts)),
		replaceFile(filepath.Join(root, "etc/resolv.conf"), []byte("nameserver "+nodeAddress.String()+"\n")),
	)
}

func hasHost(hosts, address, name string) bool {
	for line := range strings.Lines(hosts) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == address && slices.Contains(fields[1:], name) {
			return true
		}
	}
	return false
}

// readRegular gives nothing for a file that is missing, or that might block.
func readRegular(path string) []byte {
	if !isRegular(path) {
		return nil
	}
	content, _ := os.ReadFile(path)
	return content
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// replaceFile gives path that content, or leaves it as it was.
func replaceFile(path string, content []byte) error {
	if bytes.Equal(readRegular(path), content) {
		return nil
	}
	return replaceFrom(path, bytes.NewReader(content))
}

func replaceFrom(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	staged := path + ".hutch"
	file, err := os.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(staged, path)
	}
	if err != nil {
		_ = os.Remove(staged)
	}
	return err
}
