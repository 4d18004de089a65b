// Real work in a guest, beside the same programs of the same image on the host's own kernel.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'
import { host } from '../../test/js/helpers.js'

const template = 'code-interpreter-v1'

async function inGuest(b) {
  const sandbox = await b.sandbox({ template })
  return (script) => sandbox.commands.run(`set -e; cd /tmp; ${script}`, { user: 'root', timeoutMs: 0 })
}

/** The mounts are in a namespace of their own, and end with its shell. */
async function onHost(b) {
  const image = (await host('hutch', 'images', template)).trim().split('\t')[1]
  const dir = (await host('mktemp', '-d')).trim()
  const shell = spawn('unshare', ['--mount', 'bash', '-e'], { cwd: dir, stdio: ['pipe', 'pipe', 'inherit'] })
  const lines = createInterface(shell.stdout)[Symbol.asyncIterator]()
  b.after(() => host('rm', '-rf', dir))
  b.after(() => (shell.stdin.end(), lines.next()))
  shell.stdin.write(`mkdir image upper work root; mount -t erofs -o ro,loop '${image}' image
    mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work overlay root
    mount --bind /dev root/dev; mount -t proc proc root/proc\n`)
  return async (script) => {
    const quoted = `'${`set -e; cd /tmp; ${script}`.replaceAll("'", `'\\''`)}'`
    shell.stdin.write(`env -i HOME=/root PATH=/usr/sbin:/usr/bin chroot root bash -l -c ${quoted} </dev/null >/dev/null; echo done\n`)
    assert.equal((await lines.next()).value, 'done')
  }
}

const repository = `mkdir repo; cp -r /usr/include repo; cd repo; git init -q; git add .
  git -c user.name=bench -c user.email=bench@example.com commit -qm headers; git gc -q`
const npmProject = `mkdir app; cd app; for i in {1..20}; do
    mkdir package; cp -r /usr/include/c++/*/tr1 package; echo "{\\"name\\":\\"p$i\\",\\"version\\":\\"1.0.0\\"}" >package/package.json
    tar czf p$i.tgz package; rm -r package
  done; npm install --offline --no-audit --silent ./*.tgz`
const cProject = `for i in {1..20}; do printf '#include <stdio.h>\\n#include <stdlib.h>\\nint f%d(void) { return puts(getenv("X")); }\\n' $i >f$i.c; done
  echo 'int main(void) { return 0; }' >main.c; printf 'main: $(patsubst %%.c,%%.o,$(wildcard *.c))\\n' >Makefile`
const pythonTests = `for i in {1..50}; do
    printf 'import json, tempfile, unittest\\nclass T(unittest.TestCase):\\n  def test(self):\\n    for i in range(20):\\n      with tempfile.TemporaryFile("w") as f: json.dump(list(range(1000)), f)\\n' >test_$i.py
  done`

const jobs = [
  { name: 'git clone of the C and C++ headers', prepare: repository, work: 'git clone -q --no-local repo clone', undo: 'rm -rf clone' },
  { name: 'git status there', prepare: repository, work: 'git -C repo status' },
  { name: 'npm ci of 20 local packages', prepare: npmProject, work: 'cd app; npm ci --offline --no-audit --silent' },
  { name: "pip install of pip's own wheel", work: 'pip install -q --no-index --target site /usr/share/python-wheels/pip-*.whl', undo: 'rm -rf site' },
  { name: 'import pandas', work: 'python -c "import pandas"' },
  { name: 'a run of 50 unittest files', prepare: pythonTests, work: 'python -m unittest -q 2>&1' },
  { name: 'make -j2 of 20 C files', prepare: cProject, work: 'make -sBj2 CFLAGS=-O2' },
]

export default jobs.map(({ name, prepare = ':', work, undo = ':' }) => {
  const time = (open) => async (b) => {
    const run = await open(b)
    await run(prepare)
    return b.time(3, () => run(work), { after: () => run(undo) })
  }
  return { name, run: time(inGuest), host: time(onHost) }
})
