import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { describe, test } from 'node:test'
import { NotFoundError, Sandbox } from 'e2b'
import { count, pids, startCounter } from './counter.js'
import { api, createSandbox, sh } from './helpers.js'

async function fork(t, sandbox, count) {
  const forks = await sandbox.fork({ count, timeoutMs: 600_000 })
  for (const copy of forks) {
    if (copy instanceof Error) throw copy
    t.after(() => copy.kill())
  }
  return forks
}

async function assertAllDiffer(sandboxes, read) {
  const values = await Promise.all(sandboxes.map(read))
  assert.equal(new Set(values).size, values.length, `${values}`)
}

async function assertOwnIdentities(sandboxes) {
  await assertAllDiffer(sandboxes, (sandbox) => sandbox.envdAccessToken)
  await assertAllDiffer(sandboxes, (sandbox) => sh(sandbox, 'head -c 16 /dev/urandom | base64'))
  for (const sandbox of sandboxes) assert.equal(await sh(sandbox, 'echo $E2B_SANDBOX_ID'), sandbox.sandboxId)
}

describe('copies', { concurrency: 3 }, () => {
  test('forks begin with the memory and files of their source, then go their own ways', async (t) => {
    const source = await createSandbox(t, { envs: { KEPT: 'yes' }, metadata: { a: 'b' } })
    const pid = await startCounter(source)
    await source.files.write('f', 'before')
    await source.pause()
    await source.connect()
    const before = await source.getInfo()

    const forks = await fork(t, source, 3)
    assert.deepEqual(await source.getInfo(), before)
    await assertOwnIdentities([source, ...forks])
    for (const sandbox of [...forks, source]) {
      assert.equal(await count(sandbox), 2)
      assert.equal(await sh(sandbox, 'echo $KEPT; cat f; echo changed > f'), 'yes\nbefore')
      assert.deepEqual(await pids(sandbox), [pid])
      assert.equal(await sandbox.commands.kill(pid), true)
    }

    await source.kill()
    await forks[0].pause()
    await forks[0].connect()
    const [grandchild] = await fork(t, forks[0], 1)
    assert.equal(await sh(grandchild, 'cat f'), 'changed')
  })

  test('a paused or killed sandbox cannot be copied', async (t) => {
    const sandbox = await createSandbox(t)
    await sandbox.pause()
    await assert.rejects(sandbox.fork(), /409/)
    await assert.rejects(sandbox.createSnapshot(), /409/)
    await sandbox.kill()
    await assert.rejects(sandbox.fork(), NotFoundError)
    await assert.rejects(sandbox.createSnapshot(), NotFoundError)
  })

  test('a running command of the source loses no output to a fork or a snapshot', async (t) => {
    const source = await createSandbox(t)
    const script = 'n=0; until [ -e stop ]; do echo $((++n)); sleep 0.02; done; echo $((++n))'
    const command = await source.commands.run(script, { background: true, timeoutMs: 0 })
    await fork(t, source, 1)
    const { snapshotId } = await source.createSnapshot()
    t.after(() => Sandbox.deleteSnapshot(snapshotId))
    await source.files.write('stop', '')
    const lines = (await command.wait()).stdout.trim().split('\n')
    assert.deepEqual(lines, lines.map((_, i) => `${i + 1}`))
  })

  test('a snapshot outlives its source, and can be deleted once nothing uses it', async (t) => {
    const source = await createSandbox(t)
    await startCounter(source)
    const { snapshotId, names } = await source.createSnapshot()
    assert.match(snapshotId, /^[a-z0-9]+:default$/)
    assert.deepEqual(names, [])
    assert.equal(await count(source), 2)
    await source.kill()

    const copies = await Promise.all(['0', '1'].map((N) => createSandbox(t, { template: snapshotId, envs: { N } })))
    await assertOwnIdentities(copies)
    for (const [n, copy] of copies.entries()) assert.deepEqual([await count(copy), await sh(copy, 'echo $N')], [2, `${n}`])

    await copies[0].kill()
    await copies[1].pause()
    await assert.rejects(Sandbox.deleteSnapshot(snapshotId), /400/)
    await copies[1].kill()
    assert.equal(await Sandbox.deleteSnapshot(snapshotId), true)
    assert.equal(await Sandbox.deleteSnapshot(snapshotId), false)
    await assert.rejects(Sandbox.create(snapshotId), /404/)
  })

  test('a name that is used again gives the newer snapshot, and lists are paged', async (t) => {
    const source = await createSandbox(t)
    const name = `snapshot-${randomUUID()}`
    await source.files.write('f', 'old')
    const named = await source.createSnapshot({ name })
    assert.deepEqual(named, { snapshotId: `default/${name}:default`, names: [`default/${name}:default`] })
    await source.files.write('f', 'new')
    assert.deepEqual(await source.createSnapshot({ name }), named)
    assert.equal(await sh(await createSandbox(t, { template: name }), 'cat f'), 'new')

    const unnamed = await source.createSnapshot()
    const paginator = source.listSnapshots({ limit: 1 })
    assert.deepEqual([await paginator.nextItems(), await paginator.nextItems(), paginator.hasNext], [[unnamed], [named], false])
    assert.deepEqual(await Sandbox.listSnapshots({ name }).nextItems(), [named])
  })

  test('a snapshot without memory boots afresh, and the source keeps its own', async (t) => {
    const source = await createSandbox(t)
    await source.files.write('/tmp/f', 'kept')
    await startCounter(source)
    const reply = await api('POST', `/sandboxes/${source.sandboxId}/snapshots`, { memory: false })
    const copy = await createSandbox(t, { template: (await reply.json()).snapshotID })
    assert.deepEqual([await sh(copy, 'cat /tmp/f'), await pids(copy), await count(source)], ['kept', [], 2])
  })
})
