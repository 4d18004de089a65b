import assert from 'node:assert/strict'
import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'node:test'
import { createSandbox, host } from './helpers.js'

test('the coding agent keeps the fix that passes', async () => {
  const output = await host('node', 'examples/coding-agent/agent.js')
  assert.match(output, /^with the new test: AssertionError: even count$/m)
  assert.match(output, /^take the lower value: AssertionError: even count$/m)
  assert.match(output, /^average the middle pair: tests pass$/m)
  assert.match(output, /^\+ {4}return \(ordered\[middle\] \+/m)
})

test('a CSV file becomes a chart', async (t) => {
  // Making the template may outlast the example's own request on a busy machine.
  await createSandbox(t, { template: 'code-interpreter-v1', requestTimeoutMs: 600_000 })
  const dir = await mkdtemp(join(tmpdir(), 'hutch-chart-'))
  t.after(() => rm(dir, { recursive: true }))
  const output = await host('python', 'examples/csv-chart/chart.py', join(dir, 'chart.png'))
  assert.match(output, /^North: 405\nSouth: 245\nWest: 190$/m)
  assert.equal((await readFile(join(dir, 'chart.png'))).toString('latin1', 1, 4), 'PNG')
})

test('the preview serves the template, then the edit', async () => {
  const output = await host('node', 'examples/web-preview/preview.js')
  assert.match(output, /^Before the edit: Hello from the template\nAfter the edit: Hello from this sandbox$/m)
  assert.match(output, /^Preview: http:\/\/3000-\w+\.localhost:\d+$/m)
})
