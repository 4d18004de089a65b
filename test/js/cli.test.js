import assert from 'node:assert/strict'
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

  await cli('pause', id)
  assert.ok((await cli('list', '--state', 'paused')).includes(id))
  await cli('resume', id)
  assert.equal((await Sandbox.getInfo(id)).state, 'running')
  assert.equal(await cli('exec', id, 'cat kept'), 'hi\n')

  assert.match(await cli('logs', id), /paused/i)
  await eventually(async () => assert.notEqual((await Sandbox.getMetrics(id)).length, 0))
  assert.match(await cli('metrics', id), /CPU.*Memory.*1024/s)

  await cli('kill', id)
  assert.equal(await Sandbox.kill(id), false)
})
