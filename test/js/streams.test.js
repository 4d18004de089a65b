// What becomes of processes and their streams when the sandbox pauses, forks or dies.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { SandboxNotRunningError } from 'e2b'
import { createSandbox, eventually, sh } from './helpers.js'
import { Terminal } from './terminal.js'

const background = { background: true, stdin: true, timeoutMs: 0 }

for (const end of ['kill', 'pause']) {
  test(`a ${end} ends every stream with an error that blames the sandbox`, async (t) => {
    const sandbox = await createSandbox(t)
    const quiet = await sandbox.commands.run('sleep 600', background)
    const loud = await sandbox.commands.run('while echo x; do sleep 0.01; done', background)
    const attached = await sandbox.commands.connect(quiet.pid, { timeoutMs: 0 })
    const terminal = await Terminal.create(sandbox)
    const unread = assert.rejects(quiet.sendStdin(new Uint8Array(2 << 20)), SandboxNotRunningError)
    await sandbox[end]()
    for (const handle of [quiet, loud, attached, terminal.handle]) {
      await assert.rejects(handle.wait(), { name: 'SandboxNotRunningError', message: /was killed or reached its end of life/ })
    }
    await unread
    await assert.rejects(sandbox.commands.run('true'), SandboxNotRunningError)
    await assert.rejects(sandbox.commands.list(), SandboxNotRunningError)
    assert.equal(await sandbox.isRunning(), false)
  })
}

test('after each resume a process is listed, joined, fed and killed', async (t) => {
  const sandbox = await createSandbox(t)
  const { pid } = await sandbox.commands.run('while read size; do head -c $size /dev/zero | tr "\\0" x; echo; done', background)
  const first = await Terminal.create(sandbox)
  await first.enter('ROUND=0; echo $((6*7))', /42\r\n/)
  let handle
  for (let round = 1; round <= 2; round++) {
    await sandbox.pause()
    await sandbox.connect()
    assert.deepEqual((await sandbox.commands.list()).map((process) => process.pid), [pid, first.pid])
    handle = await sandbox.commands.connect(pid, { timeoutMs: 0 })
    const sizes = [8192, 1, 2 << 20]
    for (const size of sizes) await handle.sendStdin(`${size}\n`)
    await eventually(() => assert.deepEqual(handle.stdout.split('\n').map((line) => line.length), [...sizes, 0]))
    const terminal = await Terminal.connect(sandbox, first.pid)
    await terminal.enter('echo round $((++ROUND))', new RegExp(`round ${round}`))
  }
  assert.equal(await handle.kill(), true)
  await assert.rejects(handle.wait(), { error: 'signal: killed' })
})

test("a fork does not disturb the source's stream", async (t) => {
  const sandbox = await createSandbox(t)
  const handle = await sandbox.commands.run('i=0; until [ -e stop ]; do echo $((i++)); sleep 0.01; done', background)
  const [fork] = await sandbox.fork()
  t.after(() => fork.kill())
  await sh(sandbox, 'sleep 0.2; touch stop')
  const lines = (await handle.wait()).stdout.trim().split('\n')
  assert.deepEqual(lines, lines.map((_, i) => String(i)))
  assert.equal(await fork.commands.kill(handle.pid), true)
})

test('a threaded server answers after a resume and in a fork, and can be killed in each', async (t) => {
  const sandbox = await createSandbox(t)
  const { pid } = await sandbox.commands.run('python3 -m http.server 8000', background)
  const ask = (box) => sh(box, 'curl --fail --silent http://127.0.0.1:8000/')
  await eventually(() => ask(sandbox))
  await sandbox.pause()
  await sandbox.connect()
  const [fork] = await sandbox.fork()
  t.after(() => fork.kill())
  for (const box of [sandbox, fork]) {
    assert.match(await ask(box), /Directory listing/)
    assert.deepEqual((await box.commands.list()).map((process) => process.pid), [pid])
    assert.equal(await box.commands.kill(pid), true)
    await assert.rejects(ask(box), { exitCode: 7 })
  }
})
