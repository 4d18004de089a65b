import assert from 'node:assert/strict'
import { randomBytes, createHash } from 'node:crypto'
import { after, test } from 'node:test'
import { FileNotFoundError, InvalidArgumentError, Sandbox } from 'e2b'
import { createSandbox, sh } from './helpers.js'

const sandbox = await createSandbox({ after })
const { files } = sandbox
const root = { user: 'root' }
const sha = (bytes) => createHash('sha256').update(bytes).digest('hex')
const names = async (path, options) => (await files.list(path, options)).map((entry) => entry.name)

test('a relative path is in the home of the account', async () => {
  assert.deepEqual(await files.write('notes.txt', 'hello'), {
    name: 'notes.txt', path: '/home/user/notes.txt', type: 'file', metadata: undefined,
  })
  for (const path of ['notes.txt', '~/notes.txt', './x/../notes.txt', '/home/user/notes.txt']) {
    assert.equal(await files.read(path), 'hello')
  }
  assert.equal((await files.write('notes.txt', 'mine', root)).path, '/root/notes.txt')
  assert.equal(await sh(sandbox, 'stat -c %U:%G:%a notes.txt; sudo stat -c %U /root/notes.txt'), 'user:user:644\nroot')
  await assert.rejects(files.read('~root/notes.txt'), InvalidArgumentError)
  await assert.rejects(files.getInfo('~root'), InvalidArgumentError)
})

test('bytes arrive unaltered in every form of upload and download', async () => {
  const forms = [{}, { useOctetStream: true }, { gzip: true }]
  for (const [i, size] of [0, 1, 65_536, 262_143, 262_144, 262_145, 524_288, 3_000_001].entries()) {
    const bytes = randomBytes(size)
    for (const options of forms) {
      await files.write(`bytes/${i}`, new Blob([bytes]), options)
      assert.equal(sha(await files.read(`bytes/${i}`, { format: 'bytes', gzip: options.gzip })), sha(bytes))
    }
    await files.write('bytes/stream', new Blob([bytes]).stream())
    const stream = await files.read('bytes/stream', { format: 'stream' })
    assert.equal(sha(await new Response(stream).bytes()), sha(bytes))
  }
  const text = '\uFEFFone\r\ntwo\n\r--\0'
  await files.write('bytes/text', text)
  assert.equal(await sh(sandbox, 'sha256sum <bytes/text | cut -c-64; ls -A bytes | wc -l'), `${sha(text)}\n10`)
})

test('odd names work alone and in a batch', async () => {
  const odd = ['a b', ' edge ', '数据.txt', '🙂', '100%', 'a%20b', 'a+b', 'a&b=c;d#e?', `it's "x"`, 'a\nb', 'a\tb', 'a\\b', 'a\\\\b', 'end\\', '-rf', '$(x)']
  await files.write(odd.map((name) => ({ path: `batch/${name}`, data: name })))
  for (const name of odd) await files.write(`alone/${name}`, name)
  for (const directory of ['batch', 'alone']) {
    assert.deepEqual((await names(directory)).sort(), odd.toSorted())
    for (const name of odd) assert.equal(await files.read(`${directory}/${name}`), name)
  }
  assert.equal((await files.write('alone/%22', '')).name, '%22')
  await sh(sandbox, String.raw`mkdir latin; touch latin/$'caf\xe9' latin/z`)
  assert.deepEqual(await names('latin'), ['caf\uFFFD', 'z'])
})

test('many files go in one call', async () => {
  const batch = Array.from({ length: 300 }, (_, i) => ({ path: `many/${i % 7}/${i}`, data: `${i}\n`.repeat(i) }))
  const written = await files.write(batch)
  assert.deepEqual(written.map((file) => file.path), batch.map((file) => `/home/user/${file.path}`))
  assert.equal(await sh(sandbox, 'cat many/*/* | wc -l'), String((299 * 300) / 2))
  await assert.rejects(files.write([{ path: 'twice', data: '1' }, { path: '~/twice', data: '2' }]), /more than once/)
})

test('an overwrite keeps the mode, the other names and the link', async () => {
  await sh(sandbox, 'mkdir over; cd over; echo a long text | tee run one >/dev/null; chmod 750 run; ln one two; ln -s run link; ln -s new/made dangling')
  await files.write([{ path: 'over/fresh', data: '' }, { path: 'over/link', data: 'through' }])
  await files.write('over/one', 'both')
  await files.write('over/dangling', 'made')
  assert.equal(await sh(sandbox, 'cd over; stat -c %a run; readlink link; cat run two new/made'), '750\nrun\nthroughbothmade')
})

test("an overwrite keeps a program's extended attributes, and replaces the metadata", async () => {
  await files.write('noted', 'old', { metadata: { stale: '1' } })
  await sh(sandbox, `python -c 'import os; os.setxattr("noted", "user.note", b"kept")'`)
  await files.write('noted', 'new')
  assert.equal(await sh(sandbox, `python -c 'import os; print(os.listxattr("noted"), os.getxattr("noted", "user.note"))'`), "['user.note'] b'kept'")
})

test('a move into itself is refused, and makes nothing', async () => {
  await files.makeDir('outer')
  await assert.rejects(files.rename('outer', 'outer/a/b'), /into itself/)
  assert.deepEqual(await files.list('outer'), [])
})

test('entries are described, listed, moved and removed', async () => {
  assert.equal(await files.makeDir('tree/b/deep'), true)
  assert.equal(await files.makeDir('tree/b'), false)
  await files.write('tree/a', 'four')
  await sh(sandbox, 'cd tree; ln -s b c; ln -s nowhere d; ln -s loop ../loop')
  const { modifiedTime, ...info } = await files.getInfo('tree/a')
  assert.deepEqual(info, {
    name: 'a', type: 'file', path: '/home/user/tree/a', size: 4, mode: 0o644, permissions: '-rw-r--r--',
    owner: 'user', group: 'user', symlinkTarget: undefined, metadata: undefined,
  })
  assert.equal(String(Math.floor(modifiedTime / 1000)), await sh(sandbox, 'stat -c %Y tree/a'))
  assert.deepEqual(
    (await files.list('tree', { depth: 3 })).map((e) => [e.path.slice(16), e.type, e.permissions, e.symlinkTarget]),
    [
      ['a', 'file', '-rw-r--r--', undefined],
      ['b', 'dir', 'drwxr-xr-x', undefined],
      ['b/deep', 'dir', 'drwxr-xr-x', undefined],
      ['c', 'symlink', 'Lrwxrwxrwx', '/home/user/tree/b'],
      ['d', 'symlink', 'Lrwxrwxrwx', '/home/user/tree/d'],
    ],
  )
  assert.equal((await files.list('tree/c'))[0].path, '/home/user/tree/c/deep')
  await assert.rejects(files.list('loop'), /failed_precondition/)
  for (const call of [() => files.list('tree/a'), () => files.makeDir('tree/a'), () => files.read('tree'), () => files.write('tree', ''), () => files.write('tree/a/x', ''), () => files.remove('')]) {
    await assert.rejects(call, InvalidArgumentError)
  }

  assert.equal((await files.rename('tree/a', 'tree/new/a')).path, '/home/user/tree/new/a')
  assert.deepEqual([await files.exists('tree/a'), await files.exists('tree/new/a'), await files.exists('tree/new/a/x')], [false, true, false])
  await files.remove('tree/c')
  assert.equal(await files.exists('tree/b/deep'), true)
  await files.remove('tree')
  await files.remove('tree')
  for (const call of [() => files.read('tree'), () => files.list('tree'), () => files.getInfo('tree'), () => files.rename('tree', 'x')]) {
    await assert.rejects(call, FileNotFoundError)
  }
})

test('metadata follows a file, and each upload replaces it', async () => {
  assert.deepEqual((await files.write('meta/a', '1', { metadata: { Owner: 'me', n: '1' } })).metadata, { owner: 'me', n: '1' })
  assert.deepEqual((await files.rename('meta/a', 'meta/b')).metadata, { owner: 'me', n: '1' })
  await sh(sandbox, `python -c 'import os; os.setxattr("meta/b", "user.e2b.inside", b"yes")'`)
  assert.deepEqual((await files.list('meta'))[0].metadata, { owner: 'me', n: '1', inside: 'yes' })
  await files.write('meta/b', '2', { metadata: { n: '2' }, gzip: true })
  assert.deepEqual((await files.getInfo('meta/b')).metadata, { n: '2' })
  await files.write('meta/b', '3')
  assert.equal((await files.getInfo('meta/b')).metadata, undefined)
  for (const metadata of [{ ['k'.repeat(247)]: '' }, { k: 'v'.repeat(4096) }]) {
    await assert.rejects(files.write('meta/b', '4', { metadata }), InvalidArgumentError)
  }
  assert.equal(await files.read('meta/b'), '3')
})

test('FIFOs and devices are refused, and procfs is read to its end', async () => {
  await sh(sandbox, 'mkdir special; mkfifo special/fifo')
  for (const call of [() => files.read('special/fifo'), () => files.write('special/fifo', 'x'), () => files.read('/dev/zero')]) {
    await assert.rejects(call, /not a regular file/)
  }
  assert.equal((await files.list('special'))[0].permissions, 'prw-r--r--')
  await files.write('/dev/null', 'gone')
  assert.equal(await sh(sandbox, 'stat -c %F /dev/null'), 'character special file')
  await assert.rejects(files.write('/dev/tty', 'x'), InvalidArgumentError)
  assert.match(await files.read('/proc/meminfo'), /MemTotal/)
  await assert.rejects(files.write('/proc/version', 'x', root), /403: cannot write '\/proc\/version'/)
})

test('a request has the rights of its account, and those that sudo would give it', async () => {
  await sh(sandbox, 'useradd -m ann; groupadd crew; usermod -aG crew ann; install -d -m 770 -g crew /srv/crew; echo secret >/srv/secret; chmod 600 /srv/secret', root)
  const ann = { user: 'ann' }
  assert.equal((await files.write('a/b', '', ann)).path, '/home/ann/a/b')
  await files.write('/srv/crew/plan', '', ann)
  assert.equal(await sh(sandbox, 'stat -c %U /home/ann/a /home/ann/a/b /srv/crew/plan', root), 'ann\nann\nann')
  await sh(sandbox, 'ln -s /srv/secret link', ann)
  const forbidden = [
    () => files.read('/srv/secret', ann),
    () => files.read('link', ann),
    () => files.read('/proc/1/environ', ann),
    () => files.write('link', 'x', ann),
    () => files.write('/etc/passwd', 'x', ann),
    () => files.makeDir('/srv/ann', ann),
    () => files.list('/root', ann),
    () => files.rename('/srv/secret', 'mine', ann),
    () => files.remove('/srv/secret', ann),
    () => files.watchDir('/root', () => {}, ann),
  ]
  for (const call of forbidden) await assert.rejects(call, /permission denied|not permitted/, String(call))

  await files.write('/app/src/main.py', '')
  assert.equal(await sh(sandbox, 'stat -c %U /app /app/src/main.py'), 'user\nuser')
  assert.equal(await files.read('/srv/secret'), 'secret\n')

  await files.write('/etc/sudoers.d/ann', 'ann ALL=(ALL) NOPASSWD: /usr/bin/true\n', root)
  await assert.rejects(forbidden[0], /permission denied/)
  await files.write('/etc/sudoers.d/ann', 'ann ALL=(ALL) NOPASSWD: ALL\n', root)
  assert.equal(await forbidden[0](), 'secret\n')
  await files.remove('/etc/sudoers.d/ann', root)
  await assert.rejects(forbidden[0], /permission denied/)

  for (const call of [() => files.read('x', { user: 'bob' }), () => files.write('x', '', { user: 'bob' }), () => files.list('/', { user: 'bob' })]) {
    await assert.rejects(call, (error) => error instanceof InvalidArgumentError && /'bob'/.test(error.message))
  }
})

test('a signed URL grants one operation on one path', async () => {
  const status = async (url, init) => (await fetch(url, init)).status
  const form = new FormData()
  form.append('file', new Blob(['by URL']), 'ignored')
  const upload = await sandbox.uploadUrl('signed+1.txt', { useSignatureExpiration: 600 })
  assert.equal(await status(upload, { method: 'POST', body: form }), 200)
  const download = await sandbox.downloadUrl('signed+1.txt')
  assert.equal(await (await fetch(download)).text(), 'by URL')
  assert.equal(await (await fetch(download, { headers: { Authorization: `Basic ${btoa('root:')}` } })).text(), 'by URL')

  assert.equal(await status(upload), 401)
  assert.equal(await status(download, { method: 'POST', body: form }), 401)
  assert.equal(await status(download.replace('signed', 'notes')), 401)
  assert.equal(await status(`${download}&username=root`), 401)
  const late = await fetch(await sandbox.downloadUrl('signed+1.txt', { useSignatureExpiration: -10 }))
  assert.deepEqual(await late.json(), { code: 401, message: 'signature is already expired' })
})

test('git works on files that the SDK wrote', async () => {
  const { git } = sandbox
  await git.init('repo', { initialBranch: 'main' })
  await git.init('origin.git', { bare: true, initialBranch: 'main' })
  await git.configureUser('Test', 'test@example.com')
  await files.write('repo/a.txt', 'one')
  assert.equal((await git.status('repo')).untrackedCount, 1)
  await git.add('repo')
  await git.commit('repo', 'first')
  await git.remoteAdd('repo', 'origin', '/home/user/origin.git')
  await git.push('repo', { remote: 'origin', branch: 'main' })
  await git.clone('/home/user/origin.git', { path: 'copy' })
  assert.equal(await files.read('copy/a.txt'), 'one')
  await git.createBranch('copy', 'topic')
  assert.deepEqual(await git.branches('copy'), { branches: ['main', 'topic'], currentBranch: 'topic' })
})

test('another connection to the sandbox sees the same files', async () => {
  const again = await Sandbox.connect(sandbox.sandboxId)
  assert.equal(await again.isRunning(), true)
  assert.equal(await again.files.read('notes.txt'), 'hello')
})
