// width.py has each job that the JS SDK has, under the same name. It is slow to
// start, so one process serves all the rows of a client and a server, as Node does.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'

const running = new Map()

function start(client) {
  const child = spawn('python', ['bench/width.py', client], { stdio: ['pipe', 'pipe', 'inherit'] })
  // It ends with its input, when Node does.
  child.unref()
  return { child, lines: createInterface(child.stdout)[Symbol.asyncIterator]() }
}

export const python = (client) => (_, job) =>
  async function round({ id, size, dir, given }) {
    const key = `${client} ${process.env.E2B_API_URL}`
    if (!running.has(key)) running.set(key, start(client))
    const { child, lines } = running.get(key)
    child.stdout.ref()
    child.stdin.write(`${JSON.stringify({ job, id, size, dir, given })}\n`)
    const { value, done } = await lines.next()
    if (done) running.delete(key)
    assert.ok(!done, 'width.py has ended')
    child.stdout.unref()
    return JSON.parse(value)
  }
