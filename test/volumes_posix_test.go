package test

import (
	"net/http"
	"testing"

	"hutch/test/harness"
)

// Four processes make the same names. Each waits for the others, so that they meet.
const raceToCreate = `python3 - <<'END'
import multiprocessing, os
def make(barrier):
    refused = 0
    for n in range(600):
        if n % 10 == 0: barrier.wait()
        try:
            os.makedirs(f'{n}/sub', exist_ok=True)
            open(f'{n}/sub/log', 'a').close()
        except PermissionError: refused += 1
    print(end=f'{refused} ')
barrier = multiprocessing.Barrier(4)
for _ in range(4): multiprocessing.Process(target=make, args=[barrier]).start()
END`

func TestVolumeKeepsTheRulesOfLinux(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Args: []string{"--volume-size-mib=64", "--pool-size=0"}})
	s.API(t, http.MethodPost, "/volumes", harness.Object{"name": "kept"}).Want(http.StatusCreated)
	box := s.Create(t, harness.Object{"volumeMounts": []harness.Object{{"name": "kept", "path": "/data"}}})
	for name, c := range map[string]struct{ script, want string }{
		"a new entry is never root's": {raceToCreate, "0 0 0 0 "},
		"a group is inherited": {
			"sudo install -d -m 2777 -g 42 g; cd g; mkdir d; touch f; ln -s f l; stat -c '%n %a %U %g' d f l",
			"d 2755 user 42\nf 644 user 42\nl 777 user 42\n",
		},
		"a name that is taken": {"mkdir d; ln -s nowhere l; mkdir d || ln -sT x d || mkdir l || (set -C; : >l) || ls", "d\nl\n"},
		"moving a directory":   {"mkdir to; sudo mkdir roots; mv roots to/ || mv roots renamed; ls", "renamed\nto\n"},
		"a limit on size":      {"(ulimit -f 4; head -c 9000 /dev/zero >a; echo more >>a); stat -c %s a", "4096\n"},
	} {
		if got := box.Exec(t, "cd $(mktemp -d -p /data); "+c.script); got.Stdout != c.want {
			t.Errorf("%s: %+v, want %q", name, got, c.want)
		}
	}
}
