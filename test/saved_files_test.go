package test

import (
	"net/http"
	"testing"

	"hutch/test/harness"
)

const makeOddFiles = `mkdir odd && cd odd && python3 - <<'END'
import os, socket
for name in [b'\xff\xfe', b'a\nb=c', b'x' * 255, b'.wh.hidden', b'linked', b'old', b'setuid']:
    open(name, 'wb').write(name)
os.link('linked', 'hard')
os.symlink(b'\xff' + b'y' * 3000, 'long')
os.link('long', 'long too', follow_symlinks=False)
os.mkfifo('fifo')
socket.socket(socket.AF_UNIX).bind('socket')
os.setxattr('linked', 'user.bytes', b'\0\xff\n')
os.utime('old', ns=(0, -1_500_000_001))
os.chmod('setuid', 0o6750)
os.makedirs('/'.join(['d' * 200] * 15))
with open('sparse', 'wb') as sparse:
    sparse.seek(1 << 40)
    sparse.write(b'end')
with open('allocated', 'wb') as allocated:
    os.posix_fallocate(allocated.fileno(), 0, 1 << 20)
END
sudo sh -c 'rm -r /etc/skel /etc/issue /etc/issue.net; mkdir /etc/skel; mv /etc/apt /etc/moved'`

const describeOddFiles = `cd odd
find . /etc/skel /etc/moved ! -type s ! -type d -printf '%p %y %m %n %U %s %T@ %l\n' -o -type d -print | sort | md5sum
find . -type f ! -name sparse -exec md5sum {} + | sort | md5sum
tail -c 5 sparse | od -c
python3 -c 'import os; print(os.getxattr("hard", "user.bytes"), os.path.exists("/etc/issue"), os.path.exists("/etc/apt"))'`

// The writable layer is saved as a tar, and a file that it cannot give back would
// show only at the resume.
func TestOddFilesOutliveBothKindsOfResume(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	box := s.Create(t, nil)
	box.Run(t, "set -e; "+makeOddFiles)
	want := box.Run(t, describeOddFiles)
	for _, memory := range []bool{true, false, true} {
		pauseBox(t, box).Want(http.StatusNoContent)
		s.API(t, "POST", "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600, "memory": memory}).Want(http.StatusCreated)
		if got := box.Run(t, describeOddFiles); got != want {
			t.Fatalf("with memory %t, the files are\n%s\nand were\n%s", memory, got, want)
		}
	}
}

func TestSandboxWithAFullDiskReboots(t *testing.T) {
	t.Parallel()
	s := harness.Shared(t)
	box := s.Create(t, nil)
	wantWithin(t, box.Exec(t, "fallocate -l 5110M /tmp/most; dd if=/dev/zero of=rest bs=4k count=10000").Stderr, "No space left on device")
	pauseBox(t, box).Want(http.StatusNoContent)
	s.API(t, "POST", "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600, "memory": false}).Want(http.StatusCreated)
	wantWithin(t, box.Run(t, "df --output=pcent /tmp"), "100%")
	wantText(t, box.Run(t, "sudo rm /tmp/most; echo repaired >new; cat new"), "repaired")
}
