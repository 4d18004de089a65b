package internet

import (
	"net/http"
	"os/exec"
	"testing"
)

// mirrorScript fills its working directory with one package of each kind.
const mirrorScript = `
mkdir -p pypi/greeting npm apt work/wheel/greeting-1.0.dist-info work/package work/deb/DEBIAN work/deb/usr/share
cd work/wheel
echo 'print("from pip")' >greeting.py
printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n' >greeting-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >greeting-1.0.dist-info/WHEEL
: >greeting-1.0.dist-info/RECORD
python3 -m zipfile -c ../../pypi/greeting/greeting-1.0-py3-none-any.whl *
cd ..

echo 'console.log("from npm")' >package/index.js
echo '{"name": "greeting", "version": "1.0.0"}' >package/package.json
tar -czf ../npm/greeting.tgz package
echo '{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
  {"name": "greeting", "version": "1.0.0", "dist": {"tarball": "https://web.test/mirror/npm/greeting.tgz"}}}}' >../npm/greeting

echo 'from apt' >deb/usr/share/greeting
printf 'Package: greeting\nVersion: 1.0\nArchitecture: all\nMaintainer: Hutch\nDescription: a test\n' >deb/DEBIAN/control
chmod -R u=rwX,go=rX deb
dpkg-deb --root-owner-group --build deb ../apt/greeting.deb
cd ../apt
(cat ../work/deb/DEBIAN/control; echo "Filename: ./greeting.deb
Size: $(stat -c %s greeting.deb)
SHA256: $(sha256sum <greeting.deb | cut -c-64)") >Packages
cd ..

git init -q work/git
echo 'from git' >work/git/greeting
git -C work/git add .
git -C work/git -c user.name=Hutch -c user.email=hutch@web.test commit -qm greeting
git clone -q --bare work/git greeting.git
git -C greeting.git update-server-info
`

// ServeMirror offers a package named greeting, which says where it came from, at
// /mirror/pypi, /mirror/npm, /mirror/apt and /mirror/greeting.git of web.test.
func (i *Internet) ServeMirror(t testing.TB) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", mirrorScript)
	cmd.Dir = t.TempDir()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("making the mirror: %v\n%s", err, output)
	}
	i.Mux.Handle("/mirror/", http.StripPrefix("/mirror", http.FileServer(http.Dir(cmd.Dir))))
}
