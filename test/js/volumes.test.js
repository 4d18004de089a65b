import assert from 'node:assert/strict'
import { randomBytes, randomUUID } from 'node:crypto'
import { test } from 'node:test'
import { Sandbox, Volume } from 'e2b'
import { api, createSandbox, eventually, sh } from './helpers.js'

const newVolume = () => Volume.create(`js-${randomUUID()}`)
const mounting = (t, volume, options) => createSandbox(t, { volumeMounts: { '/data': volume }, ...options })

function content(volume, method, route, path, { query, token = volume.token, ...init } = {}) {
  const url = `${process.env.E2B_VOLUME_API_URL}/volumecontent/${volume.volumeId}/${route}?${new URLSearchParams({ path, ...query })}`
  return fetch(url, { method, headers: { Authorization: `Bearer ${token}` }, ...init })
}

test('create, list, get and delete', async () => {
  const volume = await newVolume()
  const { volumeId, name } = volume
  assert.deepEqual((await Volume.list()).find((v) => v.name === name), { volumeId, name })
  assert.equal((await Volume.connect(volumeId)).token, volume.token)
  await assert.rejects(Volume.create(name), /400.*exists already/)
  await assert.rejects(Volume.create('a/b'), /400.*letters/)

  assert.equal(await Volume.destroy(volumeId), true)
  assert.equal(await Volume.destroy(volumeId), false)
  await assert.rejects(Volume.getInfo(volumeId), /not found/)
  assert.equal((await content(volume, 'GET', 'dir', '/')).status, 404)
  assert.deepEqual(await (await Volume.create(name)).list('/'), [])
})

test('content, with no sandbox', async () => {
  const volume = await newVolume()
  const brief = ({ path, type, mode, uid, gid }) => `${path} ${type} ${mode.toString(8)} ${uid}:${gid}`
  const odd = '/d ir/é ?&#%+\n.txt'

  await assert.rejects(volume.writeFile(odd, 'x'), /not found/)
  assert.equal(brief(await volume.writeFile(odd, 'one', { force: true })), `${odd} file 666 9090:9090`)
  await assert.rejects(volume.writeFile(odd, 'two'), /409/)
  assert.equal(await volume.readFile(odd), 'one')
  await volume.updateMetadata(odd, { uid: 0, mode: 0o640 })
  assert.equal(brief(await volume.writeFile(odd, 'two', { force: true })), `${odd} file 640 0:9090`)
  assert.equal(await volume.readFile(odd), 'two')

  await assert.rejects(volume.makeDir('/a/b'), /not found/)
  await volume.makeDir('/a/b', { force: true, uid: 5, gid: 6, mode: 0o750 })
  await assert.rejects(volume.makeDir('/a/b'), /409/)
  await volume.writeFile('a/b/empty', '')
  assert.equal(await volume.readFile('/a/b/empty'), '')
  assert.deepEqual((await volume.list('/')).map((e) => e.name), ['a', 'd ir'])
  assert.deepEqual((await volume.list('/a', { depth: 2 })).map(brief), ['/a/b directory 750 5:6', '/a/b/empty file 666 9090:9090'])

  for (const size of [1 << 20, (3 << 20) + 1]) {
    const bytes = randomBytes(size)
    assert.equal((await volume.writeFile('/big', new Blob([bytes]).stream(), { force: true })).size, size)
    assert.ok(bytes.equals(await volume.readFile('/big', { format: 'bytes' })))
  }

  await volume.remove('/a')
  assert.equal(await volume.exists('/a'), false)
  assert.equal(await volume.exists('/big/below'), false)
  await assert.rejects(volume.remove('/a'), /not found/)
})

test('bad requests for content name their cause', async () => {
  const [volume, other] = await Promise.all([newVolume(), newVolume()])
  await volume.writeFile('/file', 'kept')
  for (const [status, cause, ...request] of [
    [401, /token/, 'GET', 'file', '/file', { token: other.token }],
    [401, /token/, 'GET', 'file', '/file', { token: process.env.E2B_API_KEY }],
    [400, /leads out/, 'GET', 'dir', '/a/../..'],
    [400, /is a directory/, 'GET', 'file', '/'],
    [400, /is a directory/, 'PUT', 'file', '/', { query: { force: true } }],
    [400, /directory is needed/, 'GET', 'dir', '/file'],
    [400, /directory is needed/, 'PUT', 'file', '/file/below', { query: { force: true } }],
    [400, /too long/, 'POST', 'dir', 'n'.repeat(256)],
    [400, /depth/, 'GET', 'dir', '/', { query: { depth: 11 } }],
    [400, /mode/, 'POST', 'dir', '/new', { query: { mode: 4096 } }],
    [400, /uid/, 'PATCH', 'path', '/file', { body: '{"uid":-1}' }],
    [400, /root/, 'DELETE', 'path', '/'],
  ]) {
    const response = await content(volume, ...request)
    const { code, message } = await response.json()
    assert.deepEqual([response.status, typeof code], [status, 'string'], message)
    assert.match(message, cause)
  }
  assert.deepEqual((await volume.list('/')).map((e) => e.name), ['file'])
})

test('a download fails if its file changes', async () => {
  const volume = await newVolume()
  await volume.writeFile('/big', new Blob([Buffer.alloc(48 << 20)]))
  const download = await content(volume, 'GET', 'file', '/big')
  await volume.writeFile('/big', 'new', { force: true })
  await assert.rejects(download.arrayBuffer())
  await Volume.destroy(volume.volumeId)
})

test('a create with a bad mount is refused', async () => {
  const { name, volumeId } = await newVolume()
  for (const [cause, ...volumeMounts] of [
    [/not found/, { name: 'missing', path: '/data' }],
    [/absolute/, { name, path: 'data' }],
    [/twice/, { name, path: '/data' }, { name, path: '/data' }],
    [/reserved/, { name, path: '/proc/x' }],
    [/not a directory/, { name, path: '/etc/passwd' }],
  ]) {
    const response = await api('POST', '/v2/sandboxes', { templateID: 'base', volumeMounts })
    assert.match((await response.json()).message, cause)
    assert.equal(response.status, 400)
  }
  assert.equal(await Volume.destroy(volumeId), true)
})

test('two sandboxes and the content API share a volume', async (t) => {
  const volume = await newVolume()
  await volume.writeFile('/note', 'api')
  const [a, b] = await Promise.all([mounting(t, volume), mounting(t, volume)])
  assert.deepEqual((await a.getInfo()).volumeMounts, [{ name: volume.name, path: '/data' }])

  await t.test('each write is seen by the next read', async () => {
    assert.equal(await sh(a, 'cat /data/note; test -e /data/new; printf a > /data/note'), 'api')
    assert.equal(await sh(b, 'cat /data/note; printf b >> /data/note; printf new > /data/new'), 'a')
    assert.equal(await volume.readFile('/note'), 'ab')
    await volume.writeFile('/note', 'again', { force: true })
    assert.equal(await sh(a, 'cat /data/note /data/new'), 'againnew')
    await volume.remove('/new')
    assert.equal(await sh(b, 'ls /data'), 'note')
  })

  await t.test("the sandbox's file calls and watches reach it", async () => {
    const seen = []
    await a.files.makeDir('/data/watched')
    const watch = await a.files.watchDir('/data/watched', (event) => seen.push(event.name), { timeoutMs: 0 })
    await a.files.write('/data/watched/up', 'loaded')
    await eventually(() => assert.ok(seen.includes('up')))
    await watch.stop()
    assert.equal(await b.files.read('/data/watched/up'), 'loaded')
    await b.files.remove('/data/watched')
  })

  await t.test('appends do not overlap', async () => {
    await Promise.all([a, b].map((s) => sh(s, 'for i in {1..200}; do echo $i >> /data/log; done')))
    assert.equal((await volume.readFile('/log')).trim().split('\n').length, 400)
  })

  await t.test('everyday tools work', async () => {
    const script = `set -e; mkdir /data/repo; cd /data/repo; git init -q; cp /bin/echo say; ln say hard; ln -s say soft; touch -d 2001-01-01 old
      git add .; git -c user.name=n -c user.email=e@example.com commit -qm one; git gc -q; git fsck
      mkdir d; mv old d; tar cf ../repo.tar .; ./soft $(stat -c '%U %a %h' hard) $(date -r d/old +%Y); cd ..; rm -r repo repo.tar`
    assert.equal(await sh(a, script), 'user 755 2 2001')
  })

  await t.test('permissions hold, and a volume carries no privileges', async () => {
    await sh(a, 'cd /data; echo secret > private; chmod 600 private; cp /usr/bin/id id; chmod 4755 id', { user: 'root' })
    await assert.rejects(sh(b, 'cat /data/private'), ({ stderr }) => /Permission denied/.test(stderr))
    assert.equal(await sh(b, '/data/id -un'), 'user')
  })

  await t.test('a link leads the content API nowhere outside', async () => {
    await sh(a, 'cd /data; ln -s / root; ln -s .. up; ln -s note inside')
    for (const link of ['/root', '/up']) {
      await assert.rejects(volume.list(link), /leads out/)
      await assert.rejects(volume.writeFile(`${link}/x`, 'x', { force: true }), /leads out/)
    }
    await volume.writeFile('/inside', 'through', { force: true })
    assert.equal((await volume.getInfo('/inside')).target, 'note')
    assert.equal(await sh(b, 'cat /data/note; cd /data/up; pwd -P'), 'through/')
  })

  await t.test('a lock binds the other sandbox, until its holder is gone', async () => {
    await a.commands.run('flock /data/lock sleep 600', { background: true, timeoutMs: 0 })
    await eventually(() => sh(b, '! flock -n /data/lock true'))
    const waiter = sh(b, 'flock /data/lock echo got it')
    await a.kill()
    assert.equal(await waiter, 'got it')
  })

  await t.test('it cannot be deleted until the last is killed', async () => {
    await assert.rejects(Volume.destroy(volume.volumeId), /409.*in use/)
    await b.pause()
    await assert.rejects(Volume.destroy(volume.volumeId), /409.*in use/)
    await b.kill()
    assert.equal(await Volume.destroy(volume.volumeId), true)
  })
})

test('mounts last over a reboot, and a snapshot passes none on', async (t) => {
  const [first, second] = await Promise.all([newVolume(), newVolume()])
  await Promise.all([first.writeFile('/which', 'first'), second.writeFile('/which', 'second')])
  const sandbox = await createSandbox(t, { volumeMounts: { '/data': first, '/data/in/side': second, '/again': first } })
  const readAll = 'cat /data/which /data/in/side/which /again/which'
  assert.equal(await sh(sandbox, readAll), 'firstsecondfirst')
  const pid = await sh(sandbox, 'cd /data; exec 7< which; sleep 600 >/dev/null 2>&1 & echo $!')

  const { snapshotId } = await sandbox.createSnapshot()
  const copy = await createSandbox(t, { template: snapshotId, volumeMounts: { '/data': second } })
  assert.equal(await sh(copy, 'cat /data/which; ls /again'), 'second')
  assert.equal(await sh(copy, `cat /proc/${pid}/cwd/which /proc/${pid}/fd/7 2>&1 | grep -c 'Stale file'`), '2')
  await copy.kill()

  await sandbox.pause({ mode: 'filesystem' })
  assert.equal(await sh(await Sandbox.connect(sandbox.sandboxId), readAll), 'firstsecondfirst')

  await sandbox.pause({ mode: 'filesystem' })
  await first.remove('/in')
  await first.writeFile('/in', 'in the way')
  assert.equal(await sh(await Sandbox.connect(sandbox.sandboxId), 'cat /data/which'), 'first')
})
