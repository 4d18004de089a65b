package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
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
		resumeBox(t, box, memory)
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
	resumeBox(t, box, false)
	wantWithin(t, box.Run(t, "df --output=pcent /tmp"), "100%")
	wantText(t, box.Run(t, "sudo rm /tmp/most; echo repaired >new; cat new"), "repaired")
}

func resumeBox(t *testing.T, box *harness.Sandbox, memory bool) {
	t.Helper()
	box.Server.API(t, "POST", "/sandboxes/"+box.ID+"/connect", harness.Object{"timeout": 600, "memory": memory}).Want(http.StatusCreated)
}

func TestRebootFreesWhatOnlyProcessesHeld(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	box := s.Create(t, nil)
	sum := box.Run(t, `for name in deleted mapped kept; do head -c 16M /dev/urandom >$name; done
		mkfifo held
		python3 -c 'import mmap, signal; files = open("deleted"), open("mapped")
pages = mmap.mmap(files[1].fileno(), 0, prot=mmap.PROT_READ); pages.read(); open("held", "w"); signal.pause()' &>/dev/null &
		cat held; rm deleted; cksum kept mapped`)
	pauseBox(t, box).Want(http.StatusNoContent)
	resumeBox(t, box, false)
	wantText(t, box.Run(t, "cksum kept mapped; rm mapped"), strings.TrimSpace(sum))
	harness.Eventually(t, func() error {
		disks, _ := filepath.Glob(filepath.Join(s.DataDir, "node", "guests", "*", "disk"))
		var disk syscall.Stat_t
		if len(disks) != 1 || syscall.Stat(disks[0], &disk) != nil || disk.Blocks*512 > 20<<20 {
			return fmt.Errorf("with one file of 16 MiB, %q takes %d MiB", disks, disk.Blocks>>11)
		}
		return nil
	})
	pauseBox(t, box).Want(http.StatusNoContent)
	resumeBox(t, box, true)
	wantWithin(t, sum, box.Run(t, "cksum kept"))
}

// The saved list of files, 30 MiB here, would count as the sandbox's own memory, and
// an open file keeps its room on the host's disk after its state is deleted.
func TestResumedGuestLetsGoOfItsState(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--pool-size=0"}})
	box := s.Create(t, nil)
	box.Run(t, "head -c 1M /dev/urandom >some; mkdir many; cd many; seq 15000 | xargs touch")
	for _, memory := range []bool{true, false} {
		pauseBox(t, box).Want(http.StatusNoContent)
		resumeBox(t, box, memory)
		harness.Eventually(t, func() error {
			guests := s.Guests()
			if len(guests) != 1 {
				return fmt.Errorf("the guests are %v", guests)
			}
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", guests[0]))
			_, rest, _ := strings.Cut(string(status), "RssAnon:")
			var kibibytes int
			if _, _ = fmt.Sscan(rest, &kibibytes); kibibytes == 0 || kibibytes > 40<<10 {
				return fmt.Errorf("with memory %t, the guest's kernel takes %d MiB", memory, kibibytes>>10)
			}
			descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", guests[0]))
			for _, fd := range descriptors {
				if file, _ := os.Readlink(fd); strings.Contains(file, "/states/") {
					return fmt.Errorf("with memory %t, the guest's kernel holds %s", memory, file)
				}
			}
			return nil
		})
	}
}
