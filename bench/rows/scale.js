import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { quantile } from '../measure.js'
import { timed } from '../width/clients.js'
import { python } from '../width/python.js'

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

// Where width.py looks for its first file.
const smallFile = 'many/10001'

/** `readerOf` gives a function that reads once, and says how long that took and how much came. */
const besideBusy = (client, readerOf) => ({
  name: `read 900 bytes beside 50 busy sandboxes, ${client}`,
  async run(b) {
    const quiet = await b.sandbox()
    await quiet.files.write(smallFile, 'x'.repeat(900))
    const read = readerOf(quiet)
    async function reads() {
      const samples = []
      while (samples.length < 5000) {
        const { ms, result } = await read()
        assert.equal(result, 900)
        samples.push(ms)
      }
      return samples
    }
    // Node compiles the SDK's code meanwhile. Otherwise the idle host would look slow.
    await reads()
    const before = await reads()
    const crowd = await createMany(b, 50, 5)
    for (const busy of crowd) await busy.commands.run("timeout 120 sh -c 'while :; do :; done' &>/dev/null &")
    // The last of them has yet to count as busy.
    await sleep(1000)
    const samples = await reads()
    for (const busy of crowd) await busy.kill()
    await sleep(2000)
    const alone = [...before, ...(await reads())]
    b.note('its p99, over the median on an idle host', 'times', quantile(samples, 0.99) / quantile(alone, 0.5), 5)
    b.note('the same with no busy sandbox', 'times', quantile(alone, 0.99) / quantile(alone, 0.5))
    return samples
  },
})

const idleCount = Number(process.env.IDLE_SANDBOXES ?? 1000)

export default [
  {
    name: 'a burst of 100 creates, each to its first result',
    async run(b) {
      const start = performance.now()
      return Promise.all(Array.from({ length: 100 }, async () => (await echo(await b.sandbox()), performance.now() - start)))
    },
  },
  besideBusy('JS', (quiet) => timed(async () => (await quiet.files.read(smallFile)).length)),
  besideBusy('Python', ({ sandboxId }) => () => python('sync')(undefined, 'read N files')({ id: sandboxId, size: 1, dir: '' })),
  {
    name: `a command in each of ${idleCount} idle sandboxes`,
    async run(b) {
      await sleep(3000)
      const before = await usage()
      const sandboxes = await createMany(b, idleCount, 4)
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
