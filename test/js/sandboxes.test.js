import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { describe, test } from 'node:test'
import * as current from 'e2b'
import * as old from 'e2b-old'
import { createSandbox, eventually, sh } from './helpers.js'

const minutes = 60_000

async function listIds(sdk, options) {
  const pages = []
  for (const paginator = sdk.list(options); paginator.hasNext; ) {
    pages.push((await paginator.nextItems()).map((info) => info.sandboxId))
  }
  return pages
}

for (const [version, { Sandbox: sdk, AuthenticationError, NotFoundError }] of Object.entries({ current, '2.45': old })) {
  describe(`e2b ${version}`, () => {
    test('a sandbox runs commands, holds files, and is gone once killed', async (t) => {
      const sandbox = await createSandbox(t, { sdk, envs: { GREETING: 'hi' } })
      assert.equal(await sh(sandbox, 'whoami; pwd', { user: 'root', cwd: '/tmp' }), 'root\n/tmp')
      assert.equal(await sh(sandbox, 'echo $GREETING $E2B_SANDBOX_ID'), `hi ${sandbox.sandboxId}`)
      assert.equal((await sandbox.files.write('notes.txt', 'remember')).path, '/home/user/notes.txt')

      const connected = await sdk.connect(sandbox.sandboxId)
      assert.equal(await connected.files.read('/home/user/notes.txt'), 'remember')

      assert.equal(await sdk.kill(sandbox.sandboxId), true)
      assert.equal(await sdk.kill(sandbox.sandboxId), false)
      assert.equal(await sandbox.isRunning(), false)
      await assert.rejects(sandbox.getInfo(), NotFoundError)
      await assert.rejects(sandbox.setTimeout(minutes), NotFoundError)
      await assert.rejects(sdk.connect(sandbox.sandboxId), NotFoundError)
    })

    test('connect resumes a paused sandbox', async (t) => {
      const sandbox = await createSandbox(t, { sdk })
      await sandbox.files.write('kept', 'yes')
      assert.equal(await sandbox.pause(), true)
      assert.equal(await sh(await sdk.connect(sandbox.sandboxId), 'cat kept'), 'yes')
    })

    test('a wrong key and an unknown template are named', async () => {
      await assert.rejects(sdk.create({ apiKey: `e2b_${'0'.repeat(40)}` }), AuthenticationError)
      await assert.rejects(sdk.create('no-such-template'), /404.*no-such-template/)
    })
  })
}

const { Sandbox } = current

test('two sandboxes share nothing', async (t) => {
  const [a, b] = await Promise.all([createSandbox(t, { envs: { ONLY_A: '1' } }), createSandbox(t)])
  await sh(a, 'touch ~/mine /tmp/mine /dev/shm/mine; sudo touch /etc/mine')
  await a.commands.run('python -m http.server 8123', { background: true })
  await eventually(() => sh(a, 'curl -fsS localhost:8123'))

  assert.equal(await sh(b, 'ls ~/mine /tmp/mine /dev/shm/mine /etc/mine; pgrep python; echo $ONLY_A'), '')
  await assert.rejects(sh(b, 'curl -fsS localhost:8123'), { exitCode: 7 })
  const random = 'head -c 16 /dev/urandom | base64'
  assert.notEqual(await sh(a, random), await sh(b, random))
  for (const { sandboxId } of [a, b]) assert.match(sandboxId, /^[a-z0-9]{21}$/)
})

test('a bare create gets the defaults', async (t) => {
  const sandbox = await createSandbox(t, { timeoutMs: undefined })
  const info = await sandbox.getInfo()
  assert.deepEqual(
    [info.name, info.state, info.cpuCount, info.memoryMB, info.metadata, info.volumeMounts, info.lifecycle],
    ['base', 'running', 2, 1024, {}, [], { onTimeout: 'kill', autoResume: false }],
  )
  assert.ok(info.endAt - info.startedAt >= 5 * minutes && info.endAt - Date.now() <= 5 * minutes)
  assert.equal(await sh(sandbox, "nproc; awk '/MemTotal/ {print $2 / 1024}' /proc/meminfo"), '2\n1024')
  assert.equal(sandbox.getHost(80), `80-${sandbox.sandboxId}.localhost:${new URL(process.env.E2B_API_URL).port}`)
})

test('list filters, orders and pages', async (t) => {
  const group = { 'a b': `c&d=e+%20/é ${randomUUID()}` }
  const made = []
  for (const n of ['0', '1', '2']) made.push(await createSandbox(t, { metadata: { ...group, n } }))
  const [first, second, third] = made.map((sandbox) => sandbox.sandboxId)
  const list = (query, options) => listIds(Sandbox, { query: { metadata: group, ...query }, ...options })

  assert.deepEqual(await list({}, { limit: 2 }), [[third, second], [first]])
  assert.deepEqual(await list({}, { limit: 3, order: 'asc' }), [[first, second, third]])
  assert.deepEqual(await list({ metadata: { ...group, n: '1' } }), [[second]])
  assert.deepEqual(await list({ template: 'base' }), [[third, second, first]])
  assert.deepEqual(await list({ template: 'no-such-template' }), [[]])
  const startedAfter = new Date(+(await made[1].getInfo()).startedAt + 1)
  assert.deepEqual(await list({ startedAfter }), [[third]])

  await made[0].pause()
  assert.deepEqual(await list({ state: ['paused'] }), [[first]])
  assert.deepEqual(await list({ state: ['running'] }), [[third, second]])
  assert.deepEqual(await listIds(old.Sandbox, { query: { metadata: group, state: ['running', 'paused'] } }), [[third, second, first]])
})

test('connect only lengthens the deadline, and leaves auto-pause on', async (t) => {
  const sandbox = await createSandbox(t, { timeoutMs: 30 * minutes, lifecycle: { onTimeout: 'pause' } })
  const before = await sandbox.getInfo()
  await Sandbox.connect(sandbox.sandboxId)
  await old.Sandbox.connect(sandbox.sandboxId)
  assert.deepEqual(await sandbox.getInfo(), before)

  await sandbox.connect({ timeoutMs: 60 * minutes })
  assert.ok((await sandbox.getInfo()).endAt - before.endAt >= 29 * minutes)
})

test('a sandbox ends at its deadline, which setTimeout moves either way', async (t) => {
  const sandbox = await createSandbox(t)
  const command = await sandbox.commands.run('sleep 1000', { background: true, timeoutMs: 0 })
  await sandbox.setTimeout(60 * minutes)
  assert.ok((await sandbox.getInfo()).endAt - Date.now() > 50 * minutes)

  const shortened = Date.now()
  await sandbox.setTimeout(1000)
  await assert.rejects(command.wait(), /killed or reached its end of life/)
  assert.ok(Date.now() - shortened >= 1000, 'it ended early')
  await assert.rejects(sandbox.getInfo(), current.NotFoundError)
})

test('metrics are a history', async (t) => {
  const sandbox = await createSandbox(t)
  const [sample] = await eventually(async () => {
    const samples = await sandbox.getMetrics()
    assert.ok(samples.length >= 2)
    return samples
  })
  assert.deepEqual([sample.cpuCount, sample.memTotal, sample.diskTotal], [2, 2 ** 30, 5 * 2 ** 30])
  assert.ok(sample.memUsed > 0 && sample.memUsed < sample.memTotal)
  const second = new Date(Math.floor(sample.timestamp / 1000) * 1000)
  assert.deepEqual((await sandbox.getMetrics({ start: second, end: second }))[0], sample)
  assert.deepEqual(await sandbox.getMetrics({ end: new Date(second - minutes) }), [])
})
