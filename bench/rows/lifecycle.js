import assert from 'node:assert/strict'
import { closeSync, fsyncSync, openSync, rmSync, writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox, Template } from 'e2b'
import { host } from '../../test/js/helpers.js'

async function echo(sandbox) {
  assert.equal((await sandbox.commands.run('echo hi')).stdout, 'hi\n')
  return sandbox
}

const fill = (mib) => `import os, time; heap = [os.urandom(2**20) for _ in range(${mib})]`

/** A sandbox in which a process holds that much random memory. */
async function holding(b, mib) {
  if (mib === 0) return b.sandbox()
  const sandbox = await b.sandbox({ template: mib < 1024 ? 'base' : await roomyTemplate() })
  const hold = `${fill(mib)}; print(flush=True); time.sleep(1e6)`
  await sandbox.commands.run(`read < <(python -c '${hold}' 2>/dev/null)`, { timeoutMs: 0 })
  return sandbox
}

async function roomyTemplate() {
  return (await Template.build(Template().fromTemplate('base'), 'bench-roomy', { memoryMB: 2048 })).templateId
}

const rest = () => sleep(250)

const pauses = (b, rounds, sandbox, before) => b.time(rounds, () => sandbox.pause(), { before, after: async () => echo(await sandbox.connect()) })

// After the round that warms up, these save only what has changed.
const steps = {
  pause: (b, rounds, sandbox) => pauses(b, rounds, sandbox, rest),
  "resume to the first command's result": (b, rounds, sandbox) =>
    b.time(rounds, async () => echo(await sandbox.connect()), { before: () => sandbox.pause() }),
  snapshot: (b, rounds, sandbox) =>
    b.time(rounds, () => sandbox.createSnapshot(), { after: ({ snapshotId }) => Sandbox.deleteSnapshot(snapshotId) }),
  "fork to the first command's result": (b, rounds, sandbox) =>
    b.time(rounds, async () => echo((await sandbox.fork({ timeoutMs: 600_000 }))[0]), { after: (copy) => copy.kill() }),
}

const sizes = [
  { size: 'idle', mib: 0, rounds: 20 },
  { size: '256 MiB in use', mib: 256, rounds: 8 },
  { size: '1 GiB in use', mib: 1024, rounds: 4 },
]

const goals = {
  'pause, idle': { peer: 30, target: 15, scale: 'runsc', floor: true },
  "resume to the first command's result, idle": { peer: 155, target: 70, scale: 'runsc', floor: true },
  "resume to the first command's result, 1 GiB in use": { target: 150 },
  "fork to the first command's result, idle": { target: 90 },
}

const repeated = Object.entries(steps).flatMap(([step, time]) =>
  sizes.map(({ size, mib, rounds }) => ({
    name: `${step}, ${size}`,
    ...goals[`${step}, ${size}`],
    run: async (b) => time(b, rounds, await holding(b, mib)),
  })),
)

const largeFile = 'head -c 2G /dev/urandom >large; sync'

async function withLargeFile(b) {
  const sandbox = await b.sandbox()
  await sandbox.commands.run(largeFile, { timeoutMs: 0 })
  return sandbox
}

const firstPauses = 9

const firstPause = (b, make, rounds = firstPauses) => b.time(rounds, async (sandbox) => (await sandbox.pause(), sandbox), { before: make, after: (sandbox) => sandbox.kill() })

/** A process of the host fills as much memory, and then writes it to a file and flushes that. */
async function writeGiB() {
  const path = `${process.env.HUTCH_DATA_DIR}/../gibibyte`
  const write = `start = time.monotonic(); file = open("${path}", "wb"); file.writelines(heap); file.flush(); os.fsync(file.fileno())`
  const samples = []
  for (let i = 0; i < firstPauses; i++) {
    samples.push(1000 * (await host('python', '-c', `${fill(1024)}; ${write}; print(time.monotonic() - start)`)))
    rmSync(path)
  }
  return samples
}

async function rested(b) {
  const sandbox = await echo(await b.sandbox())
  await rest()
  return sandbox
}

/** The size of each file of saved pages, by its name, which its links share. */
async function packs() {
  const found = await host('find', process.env.HUTCH_DATA_DIR, '-ignore_readdir_race', '-name', 'pack_*', '-printf', '%f %s\\n')
  return new Map(found.trim().split('\n').map((line) => line.split(' ')))
}

function laterSave(name, save, after) {
  return {
    name: `a later ${name} with an unchanged 2 GiB file`,
    async run(b) {
      const sandbox = await withLargeFile(b)
      const [samples, stored] = [[], []]
      for (let i = 0; i < 4; i++) {
        // The host is still freeing the files of the last round.
        await sleep(3000)
        const [old, start] = [await packs(), performance.now()]
        const saved = await save(sandbox)
        samples.push(performance.now() - start)
        stored.push([...(await packs())].reduce((sum, [pack, size]) => sum + (old.has(pack) ? 0 : size / 1e6), 0))
        await after(sandbox, saved)
      }
      b.note('the first one', 'ms', samples[0])
      b.note('the second, over the first', '%', (100 * samples[1]) / samples[0], 33)
      b.note('pages that the second leaves stored', 'MB', stored[1], 100)
      return samples.slice(1)
    },
  }
}

export default [
  {
    name: 'one fsync of 4 KiB on the host',
    run(b) {
      const path = `${process.env.HUTCH_DATA_DIR}/../fsync`
      const file = openSync(path, 'w')
      b.after(() => rmSync(path))
      b.after(() => closeSync(file))
      return b.time(100, () => fsyncSync(file), { before: () => writeSync(file, Buffer.alloc(4096, 1)) })
    },
  },
  ...repeated,
  { name: 'pause, straight after a resume and a command', run: async (b) => pauses(b, 20, await b.sandbox()) },
  { name: 'first pause, idle', run: (b) => firstPause(b, () => rested(b), 20) },
  { name: 'first pause, 256 MiB in use', run: (b) => firstPause(b, () => holding(b, 256)) },
  { name: 'first pause, 1 GiB in use', target: 1000, run: (b) => firstPause(b, () => holding(b, 1024)), host: writeGiB },
  // A resume goes on loading the file in the background, and reading it waits for that.
  laterSave('pause', (sandbox) => sandbox.pause(), async (sandbox) => (await sandbox.connect()).commands.run('cat large >/dev/null', { timeoutMs: 0 })),
  laterSave('fork', (sandbox) => sandbox.fork(), (_, [copy]) => copy.kill()),
]
