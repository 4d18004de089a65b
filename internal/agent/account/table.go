package account

import (
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const maxTableSize = 16 << 20

// entry is a line of /etc/passwd or /etc/group.
type entry struct {
	name    string
	id      uint32
	gid     uint32
	home    string
	members []string
}

// entries is one reading of a file, and never changes.
type entries struct {
	byName      map[string]entry
	byID        map[uint32]entry
	memberships map[string][]uint32
}

// table is an account file, read again whenever it has changed.
type table struct {
	path  string
	parse func(fields []string) (entry, bool)

	mu      sync.Mutex
	version version
	entries *entries
}

type version struct {
	inode   uint64
	size    int64
	changed unix.Timespec
}

// load takes the file's status, which is empty if it could not be had.
func (t *table) load(stat *unix.Stat_t) *entries {
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return &entries{}
	}
	current := version{stat.Ino, stat.Size, stat.Ctim}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil || t.version != current {
		content, err := readTable(t.path)
		if err != nil {
			return &entries{}
		}
		t.version, t.entries = current, parseEntries(content, t.parse)
	}
	return t.entries
}

func readTable(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxTableSize))
	return strings.ToValidUTF8(string(content), "\uFFFD"), err
}

// parseEntries skips what it cannot read and lets the first of two lines win,
// as the C library does.
func parseEntries(content string, parse func([]string) (entry, bool)) *entries {
	all := &entries{map[string]entry{}, map[uint32]entry{}, map[string][]uint32{}}
	for line := range strings.Lines(content) {
		e, ok := parse(strings.Split(strings.TrimSpace(line), ":"))
		if !ok || e.name == "" || e.name[0] == '#' {
			continue
		}
		if _, seen := all.byName[e.name]; !seen {
			all.byName[e.name] = e
		}
		if _, seen := all.byID[e.id]; !seen {
			all.byID[e.id] = e
		}
		for _, member := range e.members {
			all.memberships[member] = append(all.memberships[member], e.id)
		}
	}
	return all
}

func parseUser(fields []string) (entry, bool) {
	if len(fields) < 6 {
		return entry{}, false
	}
	uid, uidOK := parseID(fields[2])
	gid, gidOK := parseID(fields[3])
	return entry{name: fields[0], id: uid, gid: gid, home: fields[5]}, uidOK && gidOK
}

func parseGroup(fields []string) (entry, bool) {
	if len(fields) < 4 {
		return entry{}, false
	}
	gid, ok := parseID(fields[2])
	return entry{name: fields[0], id: gid, members: strings.Split(fields[3], ",")}, ok
}

// parseID refuses the largest id, which system calls read as "leave it as root".
func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id != math.MaxUint32
}

// find takes a name or a number.
func (e *entries) find(name string) (entry, bool) {
	if found, ok := e.byName[name]; ok {
		return found, true
	}
	id, ok := parseID(name)
	if found, listed := e.byID[id]; ok && listed {
		return found, true
	}
	return entry{name: name, id: id}, ok
}
