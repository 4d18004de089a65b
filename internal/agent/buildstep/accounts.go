package buildstep

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The fields of /etc/passwd; /etc/group begins alike.
const (
	nameField = 0
	idField   = 2
	gidField  = 3
	homeField = 5
)

// A table is /etc/passwd, /etc/group or /etc/shadow.
type table struct {
	file string
	rows [][]string
}

func readTable(file string) (*table, error) {
	text, err := os.ReadFile(file)
	t := &table{file: file}
	for line := range strings.Lines(string(text)) {
		t.rows = append(t.rows, strings.Split(strings.TrimSuffix(line, "\n"), ":"))
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return t, err
}

// find returns the row with at least so many fields that has this name or number.
func (t *table) find(nameOrID string, fields int) []string {
	wanted, isID := parseID(nameOrID)
	var numbered []string
	for _, row := range t.rows {
		if len(row) < fields {
			continue
		}
		if row[nameField] == nameOrID {
			return row
		}
		if id, ok := parseID(row[idField]); ok && isID && id == wanted && numbered == nil {
			numbered = row
		}
	}
	return numbered
}

// add appends a row for a name, or for a number, which it gives a name.
func (t *table) add(nameOrID, prefix string, rest func(name string) []string) []string {
	name, id := nameOrID, 1000
	if number, ok := parseID(nameOrID); ok {
		name, id = prefix+nameOrID, number
	} else {
		for t.find(strconv.Itoa(id), idField+1) != nil {
			id++
		}
	}
	row := append([]string{name, "x", strconv.Itoa(id)}, rest(name)...)
	t.rows = append(t.rows, row)
	return row
}

func (t *table) write(perm fs.FileMode) error {
	var text strings.Builder
	for _, row := range t.rows {
		text.WriteString(strings.Join(row, ":") + "\n")
	}
	return os.WriteFile(t.file, []byte(text.String()), perm)
}

func parseID(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 31)
	return int(id), err == nil
}

type account struct {
	uid, gid int
	home     string
}

// lookup takes USER[:GROUP], each a name or a number.
func lookup(spec string) (account, error) {
	user, group, _ := strings.Cut(spec, ":")
	users, err := readTable("/etc/passwd")
	if err != nil {
		return account{}, err
	}
	var a account
	if row := users.find(user, homeField+1); row != nil {
		uid, uidOK := parseID(row[idField])
		gid, gidOK := parseID(row[gidField])
		if !uidOK || !gidOK {
			return account{}, fmt.Errorf("/etc/passwd gives %q an id that is no number", user)
		}
		a = account{uid: uid, gid: gid, home: row[homeField]}
	} else if id, ok := parseID(user); ok {
		a.uid, a.gid = id, id
	} else {
		return account{}, fmt.Errorf("there is no account %q", user)
	}
	if group == "" {
		return a, nil
	}
	groups, err := readTable("/etc/group")
	if row := groups.find(group, idField+1); row != nil {
		group = row[idField]
	}
	var ok bool
	if a.gid, ok = parseID(group); !ok {
		return account{}, errors.Join(err, fmt.Errorf("there is no group %q", group))
	}
	return a, nil
}

// resolve makes a path absolute, against the workdir or else the home.
func (a account) resolve(workdir, name string) string {
	switch {
	case path.IsAbs(name):
		return path.Clean(name)
	case name == "~" || strings.HasPrefix(name, "~/"):
		return path.Join("/", a.home, name[1:])
	case workdir == "":
		return path.Join("/", a.home, name)
	}
	return path.Join(workdir, name)
}

// mkdirAll makes the missing directories of a path, as the account's.
func (a account) mkdirAll(dir string) error {
	if info, err := os.Stat(dir); err == nil {
		if !info.IsDir() {
			return fmt.Errorf("%s is not a directory", dir)
		}
		return nil
	}
	if err := a.mkdirAll(path.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.Chown(dir, a.uid, a.gid)
}

// isAccountSpec compiles its pattern late, so that only a build pays for it and not every agent.
func isAccountSpec(spec string) bool {
	return regexp.MustCompile(`^\w[\w.-]{0,31}(:\w[\w.-]{0,31})?$`).MatchString(spec)
}

// ensureAccount takes USER[:GROUP], creates what is missing, makes the group
// the account's own, and returns the account's name.
func ensureAccount(spec string) (name string, changed bool, err error) {
	if !isAccountSpec(spec) {
		return "", false, fmt.Errorf("%q cannot be the name of an account", spec)
	}
	user, group, _ := strings.Cut(spec, ":")
	users, err := readTable("/etc/passwd")
	groups, groupsErr := readTable("/etc/group")
	if err := errors.Join(err, groupsErr); err != nil {
		return "", false, err
	}
	row := users.find(user, homeField+1)
	isNew := row == nil
	if isNew {
		row = users.add(user, "user", func(name string) []string { return []string{"", "", "/home/" + name, "/bin/bash"} })
		if group == "" {
			group = user
		}
	}
	if group == "" {
		return row[nameField], false, nil
	}
	groupRow := groups.find(group, idField+1)
	if groupRow == nil {
		groupRow = groups.add(group, "group", func(string) []string { return []string{""} })
	}
	row[gidField] = groupRow[idField]
	if err := errors.Join(users.write(0o644), groups.write(0o644)); err != nil || !isNew {
		return row[nameField], true, err
	}
	return row[nameField], true, settleIn(row[nameField])
}

// settleIn gives a new account a shadow entry, which PAM wants, and a home.
func settleIn(name string) error {
	shadow, err := readTable("/etc/shadow")
	if err != nil {
		return err
	}
	shadow.rows = append(shadow.rows, slices.Concat([]string{name, "*"}, make([]string, 7)))
	a, err := lookup(name)
	if err := errors.Join(err, shadow.write(0o600), os.MkdirAll(a.home, 0o755), os.Chown(a.home, a.uid, a.gid)); err != nil {
		return err
	}
	for _, file := range []string{".profile", ".bash_profile", ".bashrc"} {
		own := path.Join(a.home, file)
		if _, err := os.Lstat(own); err == nil {
			continue
		}
		if text, err := os.ReadFile("/etc/skel/" + file); err == nil {
			if err := errors.Join(os.WriteFile(own, text, 0o644), os.Chown(own, a.uid, a.gid)); err != nil {
				return err
			}
		}
	}
	return nil
}
