import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox } from 'e2b'
import { baselines } from '../baselines.js'

async function echo(sandbox) {
  assert.equal((await sandbox.commands.run('echo hi')).stdout, 'hi\n')
  return sandbox
}

const createAndEcho = async () => echo(await Sandbox.create())

const clients = 4
const createsPerClient = 10

export default [
  {
    name: "to the first command's result",
    peer: 165,
    target: 33,
    scale: 'runsc',
    floor: true,
    host: baselines.runsc.run,
    // The wait lets the pool refill, as it does between one user's requests.
    run: (b) => b.time(40, createAndEcho, { before: () => sleep(250), after: (sandbox) => sandbox.kill() }),
  },
  {
    name: `the same and kill, ${clients} clients, pool drained`,
    amount: clients * createsPerClient,
    unit: '/s',
    peer: 8.1,
    target: 17,
    scale: 'runsc',
    run(b) {
      async function client() {
        for (let i = 0; i < createsPerClient; i++) await (await createAndEcho()).kill()
      }
      // The round that warms up also drains the pool.
      return b.time(4, () => Promise.all(Array.from({ length: clients }, client)))
    },
  },
  {
    name: "commands.run('echo hi') in a running sandbox",
    peer: 64,
    target: 20,
    scale: 'runsc',
    floor: true,
    async run(b) {
      const sandbox = await b.sandbox()
      return b.time(200, () => echo(sandbox))
    },
  },
]
