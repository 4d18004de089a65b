import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'

const echo = async (sandbox) => assert.equal((await sandbox.commands.run('echo hi')).stdout, 'hi\n')

/** What the server and all its sandboxes take of the host. */
const usage = async () => (await fetch(process.env.USAGE_URL)).json()

/** Creates sandboxes that have each answered a command, `together` at a time. */
async function createMany(b, count, together) {
  const sandboxes = []
  while (sandboxes.length < count) {
    const step = await Promise.all(Array.from({ length: together }, () => b.sandbox()))
    await Promise.all(step.map(echo))
    sandboxes.push(...step)
  }
  return sandboxes
}

const idleCount = Number(process.env.IDLE_SANDBOXES ?? 1000)

export default [
  {
    name: 'a burst of 100 creates, each to its first result',
    async run(b) {
      const start = performance.now()
      return Promise.all(Array.from({ length: 100 }, async () => (await echo(await b.sandbox()), performance.now() - start)))
    },
  },
  {
    name: 'read 900 bytes beside 50 busy sandboxes',
    async run(b) {
      const quiet = await b.sandbox()
      await quiet.files.write('small', 'x'.repeat(900))
      const read = () => b.time(3000, () => quiet.files.read('small'))
      // Node compiles the SDK's code meanwhile. Otherwise the idle host would look slow.
      await read()
      const alone = (await read()).toSorted((x, y) => x - y)[1500]
      for (const busy of await createMany(b, 50, 5)) {
        await busy.commands.run("timeout 120 sh -c 'while :; do :; done' &>/dev/null &")
      }
      const samples = await read()
      b.note('its p99, over the median on an idle host', 'times', samples.toSorted((x, y) => x - y)[2969] / alone, 5)
      return samples
    },
  },
  {
    name: `a command in each of ${idleCount} idle sandboxes`,
    async run(b) {
      await sleep(3000)
      const before = await usage()
      const sandboxes = await createMany(b, idleCount, 4)
      // An idle guest wakes once a minute.
      const seconds = 60
      await sleep(5000)
      const resting = await usage()
      await sleep(seconds * 1000)
      const rested = await usage()
      b.note('memory for each', 'MiB', (rested.memoryBytes - before.memoryBytes) / 2 ** 20 / idleCount, 10)
      b.note('processes and threads for each', 'tasks', (rested.tasks - before.tasks) / idleCount)
      b.note('CPU for all of them and the server', '% core', (100 * (rested.cpuSeconds - resting.cpuSeconds)) / seconds, 10)
      const waiting = sandboxes.values()
      return b.time(Math.floor(idleCount / 1.1), () => echo(waiting.next().value))
    },
  },
]
