import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { Agent } from 'node:http'
import { finished } from 'node:stream/promises'
import { byHost, open, serverScript, startServer } from '../../test/js/ports.js'

function client(b, headers, origin) {
  const agent = new Agent({ keepAlive: true })
  b.after(() => agent.destroy())
  return async (path, body) => {
    const reply = await open(headers, path, { body, agent, origin })
    assert.equal(reply.statusCode, 200)
    await finished(reply.resume())
  }
}

/** Makes a row's `run` and `host`, which differ only in where the same Node server runs. */
function beside(address, work) {
  return {
    async run(b) {
      const sandbox = await b.sandbox()
      await startServer(sandbox, `${address}:3000`)
      return work(b, client(b, byHost(sandbox, 3000)))
    },
    async host(b) {
      const server = spawn(process.execPath, [serverScript, '127.0.0.1:0'])
      b.after(() => server.kill())
      const [port] = await once(server.stdout, 'data')
      return work(b, client(b, {}, `http://127.0.0.1:${parseInt(port)}`))
    },
  }
}

const [clients, requestsEach] = [16, 100]

async function manyRequests(send) {
  for (let i = 0; i < requestsEach; i++) await send('/hello')
}

export default Object.entries({ '': '0.0.0.0', ', server on loopback': '127.0.0.1' }).flatMap(([where, address]) => [
  {
    name: `a small request${where}`,
    ...beside(address, (b, send) => b.time(1000, () => send('/hello'))),
  },
  {
    name: `small requests, ${clients} clients${where}`,
    amount: clients * requestsEach,
    unit: '/s',
    ...beside(address, (b, send) => b.time(5, () => Promise.all(Array.from({ length: clients }, () => manyRequests(send))))),
  },
  {
    name: `download 64 MiB${where}`,
    amount: 64,
    unit: 'MiB/s',
    ...beside(address, (b, send) => b.time(5, () => send('/bytes?mib=64'))),
  },
  {
    name: `upload 64 MiB${where}`,
    amount: 64,
    unit: 'MiB/s',
    ...beside(address, (b, send) => {
      const body = Buffer.alloc(64 << 20)
      return b.time(5, () => send('/discard', body))
    }),
  },
])
