package account

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"hutch/internal/agent/batch"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Defaults is what a claim sets for the requests that follow it.
type Defaults struct {
	// User is a name or, as in an image's USER, user[:group] by name or number.
	User    string
	Workdir string
	Env     map[string]string
}

// Directory gives the guest's accounts as they are at the moment of asking.
type Directory struct {
	users, groups table
	defaults      atomic.Pointer[Defaults]
}

// NewDirectory reads accounts from etc/passwd and etc/group under root.
func NewDirectory(root string) *Directory {
	d := &Directory{
		users:  table{path: path.Join(root, "etc/passwd"), parse: parseUser},
		groups: table{path: path.Join(root, "etc/group"), parse: parseGroup},
	}
	d.SetDefaults(Defaults{})
	return d
}

// SetDefaults replaces the defaults.
func (d *Directory) SetDefaults(defaults Defaults) {
	d.defaults.Store(&defaults)
}

// Env returns a copy of the sandbox's variables.
func (d *Directory) Env() map[string]string {
	env := map[string]string{}
	maps.Copy(env, d.defaults.Load().Env)
	return env
}

// Environ gives the variables of a process: the account's, overridden by the
// sandbox's, overridden by own.
func (d *Directory) Environ(account *Account, own map[string]string) map[string]string {
	env := map[string]string{"PATH": defaultPath, "HOME": account.Home, "USER": account.Name, "LOGNAME": account.Name}
	maps.Copy(env, d.defaults.Load().Env)
	maps.Copy(env, own)
	return env
}

// Lookup finds an account, the default one if name is empty. Root is always
// found, so that a guest whose account files are ruined can be repaired.
func (d *Directory) Lookup(name string) (*Account, error) {
	defaults := d.defaults.Load()
	names := d.Names()
	users, groups := names.users, names.groups

	user, ok := users.byName[name]
	if name == "" {
		name = cmp.Or(defaults.User, "root")
		user, ok = imageUser(name, users, groups)
	}
	if !ok && name == "root" {
		user, ok = entry{name: "root", home: "/root"}, true
	}
	if !ok {
		return nil, invalid("invalid username: '%s': the sandbox has no such account", name)
	}

	account := &Account{
		Name:   user.name,
		UID:    user.id,
		GID:    user.gid,
		Groups: []uint32{user.gid},
		Home:   path.Join("/", user.home),
		Names:  names,
	}
	for _, gid := range groups.memberships[user.name] {
		if !slices.Contains(account.Groups, gid) {
			account.Groups = append(account.Groups, gid)
		}
	}
	account.Workdir = account.Home
	if workdir, err := account.Resolve(defaults.Workdir); err == nil {
		account.Workdir = workdir
	}
	return account, nil
}

// imageUser reads user[:group], where a number needs no entry.
func imageUser(spec string, users, groups *entries) (entry, bool) {
	userName, groupName, hasGroup := strings.Cut(spec, ":")
	user, ok := users.find(userName)
	if ok && hasGroup {
		var group entry
		group, ok = groups.find(groupName)
		user.gid = group.id
	}
	return user, ok
}

// Names turns ids into names with no system call, for long listings.
type Names struct {
	users, groups *entries
}

// Names returns the names as they are now.
func (d *Directory) Names() Names {
	var users, groups unix.Stat_t
	var calls batch.Batch
	calls.Stat(d.users.path, &users)
	calls.Stat(d.groups.path, &groups)
	calls.Run()
	return Names{d.users.load(&users), d.groups.load(&groups)}
}

// User gives the name of a user, or else its number.
func (n Names) User(uid uint32) string { return n.users.name(uid) }

// Group gives the name of a group, or else its number.
func (n Names) Group(gid uint32) string { return n.groups.name(gid) }

func (e *entries) name(id uint32) string {
	if found, ok := e.byID[id]; ok {
		return found.name
	}
	return strconv.FormatUint(uint64(id), 10)
}
