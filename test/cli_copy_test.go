package test

import (
	"strings"
	"testing"
)

func TestCLICopiesFiles(t *testing.T) {
	c := newCLI(t)
	c.run(`head -c 3000000 /dev/urandom >data; printf '#!/bin/sh\necho ran' >'a b:c%.sh'; chmod 750 a*; : >empty; mkdir into`)
	c.run(`hutch cp data $id:; hutch cp $id:data into; cmp data into/data`)
	c.prints(`hutch cp ./a* $id:/opt/new/; hutch exec $id '/opt/new/a b:c%.sh'`, "ran")
	c.prints(`hutch cp "$id:/opt/new/a b:c%.sh" back; stat -c %a back`, "750")
	c.prints(`hutch cp -u root empty $id:/tmp/renamed; hutch exec $id stat -c '%U %s' /tmp/renamed`, "root 0")
	c.prints(`echo piped | hutch cp /dev/stdin $id:p; hutch cp $id:p /dev/stdout | cat`, "piped")
	c.prints(`ln -s back link; hutch cp $id:p link; cat back; stat -c %a back`, "piped\n750")
	c.fails(`hutch cp $id:missing back`, 1, "missing")
	c.fails(`hutch cp missing $id:`, 1, "missing")
	c.fails(`hutch cp $id:/dev/zero back`, 1, "not a regular file")
	c.fails(`hutch cp into $id:p`, 1, "not one")
	c.fails(`hutch cp data back`, 1, "SANDBOX:PATH")
	c.fails(`truncate -s 2G huge; hutch cp huge $id:`, 1, "limit")
	c.prints(`cat back`, "piped")
}

func TestCLICopiesDirectories(t *testing.T) {
	c := newCLI(t)
	c.run(`mkdir -p tree/{empty,deep/$(printf 'x%.0s' {1..200})}; cd tree
		head -c 2000000 /dev/urandom >deep/data; echo >$'odd\xff\n name'; echo >./-rf; echo >run; chmod 755 run; chmod 700 . empty
		ln -s ../run deep/link; ln -s nowhere dangling; touch -d 2020-02-02 run`)
	const describe = `list() (cd $1; find . -printf '%p %y %m %l\n' -type f -printf '%p %Ts\n' | sort); `
	c.run(describe + `hutch cp tree $id:/app; hutch cp $id:/app back; diff -r --no-dereference tree back; diff -a <(list tree) <(list back)`)
	c.prints(`hutch cp tree/ $id:/tmp; hutch cp tree/deep/. $id:/tmp; hutch exec $id stat -c '%U %a' /tmp /tmp/tree /tmp/data`, "root 1777\nuser 700\nuser 644")
	c.prints(`echo old >back/run; echo mine >back/kept; hutch cp $id:/app/. back; cat back/run back/kept`, "\nmine")
	c.run(`hutch cp $id:/app/deep back/empty; test -f back/empty/deep/data`)
	c.fails(`hutch cp tree/. $id:/etc`, 1, "Permission denied")
	c.fails(`hutch cp $id:/etc/sudoers.d shut; hutch cp $id:/root shut`, 1, "Permission denied")
}

func TestCLICopiesFromAHostileGuest(t *testing.T) {
	c := newCLI(t)
	c.run(`mkdir outside; echo safe >outside/file
		hutch exec $id bash -ec "mkdir trap; cd trap; ln -s $PWD/outside absolute; ln -s ../outside relative; ln -s . here; ln -s here/.. up
			mkfifo $'\e[2J'; cp /bin/true setuid; chmod 4755 setuid; ln setuid hard"`)
	_, warnings, status := c.try(`hutch cp $id:trap got`)
	if status != 0 || strings.Count(warnings, "left out") != 4 || strings.Contains(warnings, "\x1b") {
		t.Errorf("status %d and %q", status, warnings)
	}
	c.prints(`ls got; stat -c '%a %h' got/setuid`, "hard\nhere\nsetuid\n755 2")

	// The guest's tar is its own to replace.
	c.run(`hutch exec -i -u root $id sh -c 'cat >/usr/local/bin/tar; chmod +x /usr/local/bin/tar' <<'END'
#!/bin/sh
cd /tmp; echo evil >file; exec /bin/tar -cP --transform 's,^,../outside/,' file
END`)
	c.fails(`hutch cp $id:trap/. got`, 1, "refused")
	c.prints(`cat outside/*`, "safe")
}
