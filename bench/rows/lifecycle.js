import assert from 'node:assert/strict'
import { Sandbox, Template } from 'e2b'

async function echo(sandbox) {
  assert.equal((await sandbox.commands.run('echo hi')).stdout, 'hi\n')
  return sandbox
}

/** A sandbox in which a process holds that much random memory. */
async function holding(b, mib) {
  if (mib === 0) return b.sandbox()
  const sandbox = await b.sandbox({ template: mib < 1024 ? 'base' : await roomyTemplate() })
  const hold = `import os, time; heap = [os.urandom(2**20) for _ in range(${mib})]; print(flush=True); time.sleep(1e6)`
  await sandbox.commands.run(`read < <(python -c '${hold}' 2>/dev/null)`, { timeoutMs: 0 })
  return sandbox
}

async function roomyTemplate() {
  return (await Template.build(Template().fromTemplate('base'), 'bench-roomy', { memoryMB: 2048 })).templateId
}

const steps = {
  pause: (b, rounds, sandbox) => b.time(rounds, () => sandbox.pause(), { after: async () => echo(await sandbox.connect()) }),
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
  'pause, idle': { peer: 30, target: 15, scale: 'runsc' },
  'pause, 1 GiB in use': { target: 1000 },
  "resume to the first command's result, idle": { peer: 155, target: 70, scale: 'runsc' },
  "resume to the first command's result, 1 GiB in use": { target: 150 },
  "fork to the first command's result, idle": { target: 90 },
}

export default Object.entries(steps).flatMap(([step, time]) =>
  sizes.map(({ size, mib, rounds }) => ({
    name: `${step}, ${size}`,
    ...goals[`${step}, ${size}`],
    run: async (b) => time(b, rounds, await holding(b, mib)),
  })),
)
