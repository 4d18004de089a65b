import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { test } from 'node:test'
import { Sandbox } from 'e2b'
import { eventually, host } from './helpers.js'

const cli = (...args) => host('e2b', 'sandbox', ...args)

test("E2B's CLI takes a sandbox through its life", async (t) => {
  const [id] = (await cli('create', 'base', '--detach', '--timeout', '600')).match(/\b[a-z0-9]{21}\b/)
  t.after(() => Sandbox.kill(id))
  assert.ok((await cli('list')).includes(id))
  assert.equal(await cli('exec', id, 'echo hi | tee kept'), 'hi\n')
  await assert.rejects(cli('exec', id, 'exit 7'), { code: 7 })
  assert.equal(await host('sh', '-c', `yes | head -c 5000000 | e2b sandbox exec ${id} head -1`), 'y\n')

  await cli('pause', id)
  assert.ok((await cli('list', '--state', 'paused')).includes(id))
  await cli('resume', id)
  assert.equal((await Sandbox.getInfo(id)).state, 'running')
  assert.equal(await cli('exec', id, 'cat kept'), 'hi\n')

  assert.match(await cli('logs', id), /paused/i)
  await eventually(async () => assert.notEqual((await Sandbox.getMetrics(id)).length, 0))
  assert.match(await cli('metrics', id), /CPU: +\d+(\.\d\d?)?% .*Memory.*1024/s)

  await cli('snapshot', 'create', id, '--name', id)
  assert.ok((await cli('snapshot', 'list', id)).includes(`default/${id}`))
  await cli('snapshot', 'delete', id)
  assert.deepEqual(await Sandbox.listSnapshots({ name: id }).nextItems(), [])

  await cli('kill', id)
  assert.equal(await Sandbox.kill(id), false)
})

test("E2B's CLI opens a terminal in a new sandbox, which ends with it", async (t) => {
  const terminal = execFile('script', ['--quiet', '--return', '--command', 'e2b sandbox create', '/dev/null'], { signal: t.signal })
  const exited = once(terminal, 'exit')
  let screen = ''
  terminal.stdout.on('data', (text) => (screen += text))
  await eventually(() => assert.match(screen, /user@.*\$ /))
  terminal.stdin.write('echo "<$E2B_SANDBOX_ID>"; exit\r')
  const [, id] = await eventually(() => screen.match(/<([a-z0-9]{21})>/) ?? assert.fail(screen))
  assert.deepEqual(await exited, [0, null])
  await eventually(() => assert.rejects(Sandbox.getInfo(id), /not found/))
})
