package image

import (
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	hosts = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\tsandbox\n"
	// The node answers at the guest's router.
	resolvConf = "nameserver 169.254.77.1\n"
	sudoers    = "Defaults !fqdn\nuser ALL=(ALL:ALL) NOPASSWD: ALL\n"

	// Commands run in a login shell, and most distributions' profiles replace
	// PATH, which would undo an image's ENV. What they add is kept.
	savePath    = "hutch_path=$PATH\n"
	restorePath = `
case ":$PATH:" in
  *":${hutch_path:-$PATH}:"*) ;;
  *) PATH=$hutch_path:$PATH ;;
esac
unset hutch_path
`
	profileMark = "hutch"
	maxTextFile = 16 << 20
)

// Prepare gives the tree what every sandbox counts on: its network files, the
// account "user" and a /tmp. It runs nothing from the image and installs nothing.
func (t *Tree) Prepare() error {
	e := editor{Tree: t}
	if !t.find("/bin/bash").is(unix.S_IFREG) {
		e.linkBash()
	}
	for _, dir := range []string{"/dev", "/proc", "/sys", "/root"} {
		e.dir(dir)
	}
	e.dir("/tmp").mode = unix.S_IFDIR | 0o1777
	e.dir("/code").mode |= 0o777
	openToAll(e.dir("/usr/local"))
	e.fail(t.KeepTmp())
	e.write("/etc/hostname", 0o644, "sandbox\n")
	e.write("/etc/hosts", 0o644, hosts)
	e.write("/etc/resolv.conf", 0o644, resolvConf)
	e.write("/etc/sudoers.d/user", 0o440, sudoers)
	if profile := e.read("/etc/profile"); profile != "" && !strings.Contains(profile, profileMark) {
		if strings.Contains(profile, "/etc/profile.d") {
			// First of all, so that the other scripts may still put directories in front.
			e.write("/etc/profile.d/00-hutch.sh", 0o644, restorePath)
		} else {
			profile += restorePath
		}
		e.write("/etc/profile", 0o644, savePath+profile)
	}
	e.addAccounts()
	return e.err
}

// KeepTmp puts a file in /tmp, because gVisor would keep an empty one in memory.
func (t *Tree) KeepTmp() error {
	e := editor{Tree: t}
	if t.find("/tmp").is(unix.S_IFDIR) {
		e.write("/tmp/.keep", 0o644, "")
	}
	return e.err
}

// An editor changes a tree's files and keeps the first error.
type editor struct {
	*Tree
	err error
}

func (e *editor) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

func (e *editor) dir(name string) *inode {
	dir, err := e.mkdirAll(name)
	if err != nil {
		e.fail(err)
		return newDir(0)
	}
	return dir
}

// read returns a file's text, which is empty if there is no such file.
func (e *editor) read(name string) string {
	n := e.find(name)
	if !n.is(unix.S_IFREG) {
		return ""
	}
	if n.content.Size() > maxTextFile {
		e.fail(invalid("%s is larger than %d MiB", name, maxTextFile>>20))
		return ""
	}
	text, err := io.ReadAll(io.NewSectionReader(n.content, 0, n.content.Size()))
	e.fail(err)
	return string(text)
}

// write replaces whatever has the name, a link too.
func (e *editor) write(name string, perm uint32, text string) {
	e.put(name, &inode{mode: unix.S_IFREG | perm, content: section([]byte(text))})
}

func (e *editor) put(name string, n *inode) {
	e.fail(e.link(e.dir(path.Dir(name)), path.Base(name), n))
}

func (e *editor) appendLine(name string, perm uint32, line string) {
	n := inode{mode: unix.S_IFREG | perm}
	if old := e.find(name); old.is(unix.S_IFREG) {
		n = *old
	}
	text := e.read(name)
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	n.content = section([]byte(text + line + "\n"))
	e.put(name, &n)
}

func (e *editor) linkBash() {
	for _, bash := range []string{"/usr/bin/bash", "/usr/local/bin/bash"} {
		if e.find(bash).is(unix.S_IFREG) {
			e.put("/bin/bash", &inode{mode: unix.S_IFLNK | 0o777, target: bash})
			return
		}
	}
	// With another shell, a build can still install it.
	if !e.find("/bin/sh").is(unix.S_IFREG) {
		e.fail(invalid("it has no /bin/bash, which the SDKs run every command with; use an image that includes bash"))
	}
}

// ids maps the names in /etc/passwd or /etc/group to their numbers.
func (e *editor) ids(file string) map[string]uint32 {
	ids := map[string]uint32{}
	for line := range strings.Lines(e.read(file)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 4); len(fields) > 2 {
			if id, err := strconv.ParseUint(fields[2], 10, 32); err == nil {
				ids[fields[0]] = uint32(id)
			}
		}
	}
	return ids
}

func freeID(ids map[string]uint32) uint32 {
	taken := map[uint32]bool{}
	for _, id := range ids {
		taken[id] = true
	}
	id := uint32(1000)
	for taken[id] {
		id++
	}
	return id
}

func (e *editor) addAccounts() {
	users, groups := e.ids("/etc/passwd"), e.ids("/etc/group")
	if _, ok := users["root"]; !ok {
		e.appendLine("/etc/passwd", 0o644, "root:x:0:0:root:/root:/bin/bash")
	}
	if _, ok := groups["root"]; !ok {
		e.appendLine("/etc/group", 0o644, "root:x:0:")
	}
	if _, ok := users["user"]; ok {
		return
	}
	gid, ok := groups["user"]
	if !ok {
		gid = freeID(groups)
		e.appendLine("/etc/group", 0o644, fmt.Sprintf("user:x:%d:", gid))
	}
	uid := freeID(users)
	e.appendLine("/etc/passwd", 0o644, fmt.Sprintf("user:x:%d:%d::/home/user:/bin/bash", uid, gid))
	e.appendLine("/etc/shadow", 0o600, "user:*:::::::")
	home := e.dir("/home/user")
	home.uid, home.gid = uid, gid
	for _, name := range []string{".profile", ".bash_profile", ".bashrc"} {
		if skeleton := e.find("/etc/skel/" + name); skeleton.is(unix.S_IFREG) && home.children[name].inode == nil {
			own := *skeleton
			own.uid, own.gid = uid, gid
			e.fail(e.link(home, name, &own))
		}
	}
}

// openToAll lets any account install below a directory. Files keep their modes.
func openToAll(root *inode) {
	for dirs := []*inode{root}; len(dirs) > 0; dirs = dirs[1:] {
		dirs[0].mode |= 0o777
		for _, c := range dirs[0].children {
			if c.is(unix.S_IFDIR) {
				dirs = append(dirs, c.inode)
			}
		}
	}
}
