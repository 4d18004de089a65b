import assert from 'node:assert/strict'
import { ALL_TRAFFIC, Sandbox, Secret } from 'e2b'
import { inGuest } from './clients.js'
import { numbers, touch } from './files.js'

async function everyItem(pages) {
  const items = []
  while (pages.hasNext) items.push(...(await pages.nextItems()))
  return items
}

async function fork({ sandbox, size }) {
  const copies = await sandbox.fork({ count: size, timeoutMs: 600_000 })
  return copies.map((copy) => copy.sandboxId ?? assert.fail(copy))
}

/** Kills the sandboxes whose ids the text has, and counts those that were there. */
async function kill(ids) {
  return (await Promise.all(ids.trim().split(/\s+/).map((id) => Sandbox.kill(id)))).filter(Boolean).length
}

// A save stores only what has changed, so each round has a new process with new random memory.
const hold = inGuest(`test -e holder && kill $(<holder)
  read < <(exec python -c "import os, time; heap = [os.urandom(2**20) for _ in range($SIZE)]; print(flush=True); time.sleep(1e6)" 2>/dev/null)
  echo $! >holder`)
const held = inGuest('kill -0 $(<holder) && echo $SIZE')

async function heldIn(sandbox, { size }) {
  const count = await held({ sandbox, size })
  await sandbox.kill()
  return count
}

const pausing = (count) => ({
  js: ({ sandbox }) => sandbox.pause(),
  hutch: 'hutch pause $ID',
  e2b: 'e2b sandbox pause $ID',
  async check(made) {
    assert.equal((await made.sandbox.getInfo()).state, 'paused')
    await made.sandbox.connect()
    return count(made)
  },
})

export default {
  'list N sandboxes': {
    usual: 15,
    async prepare({ b, id, size }) {
      const ids = []
      b.after(() => kill(ids.join(' ')))
      const create = async () => ids.push((await Sandbox.create({ metadata: { beside: id } })).sandboxId)
      while (ids.length < size) await Promise.all(numbers(5).map(create))
    },
    js: async ({ id }) => (await everyItem(Sandbox.list({ query: { metadata: { beside: id } } }))).length,
    hutch: 'hutch ls -l beside=$ID | grep -c $ID',
    e2b: 'e2b sandbox list -m beside=$ID | grep -c $ID',
  },
  'fork N copies': {
    usual: 2,
    js: async (made) => (await fork(made)).join(' '),
    hutch: 'hutch fork -n $SIZE $ID',
    check: (_, ids) => kill(ids),
  },
  'kill N sandboxes': {
    usual: 1,
    before: async (made) => (await fork(made)).join(' '),
    js: ({ given }) => kill(given),
    hutch: 'hutch kill $GIVEN',
    e2b: 'e2b sandbox kill $GIVEN',
    check: async ({ size, given }) => size - (await kill(given)),
  },
  'pause N MiB in use': { usual: 20, before: hold, ...pausing(held) },
  'pause N files': { usual: 500, prepare: touch, ...pausing(inGuest('ls wide | wc -l')) },
  'resume N MiB in use': {
    usual: 20,
    prepare: hold,
    before: ({ sandbox }) => sandbox.pause(),
    js: ({ sandbox }) => sandbox.connect(),
    hutch: 'hutch resume $ID',
    e2b: 'e2b sandbox resume $ID',
    check: held,
  },
  'snapshot N MiB in use': {
    usual: 20,
    before: hold,
    js: ({ sandbox, id }) => sandbox.createSnapshot({ name: id }),
    hutch: 'hutch snapshot $ID $ID',
    e2b: 'e2b sandbox snapshot create $ID --name $ID',
    async check(made) {
      const count = await heldIn(await Sandbox.create(made.id), made)
      assert.ok(await Sandbox.deleteSnapshot(made.id))
      return count
    },
  },
  'create from a snapshot of N MiB': {
    usual: 20,
    async prepare(made) {
      await hold(made)
      await made.sandbox.createSnapshot({ name: made.id })
      made.b.after(() => Sandbox.deleteSnapshot(made.id))
    },
    js: async ({ id }) => (await Sandbox.create(id)).sandboxId,
    hutch: 'hutch run -d -T $ID',
    e2b: 'e2b sandbox create -d $ID',
    check: async (made, id) => heldIn(await Sandbox.connect(id.trim()), made),
  },
  'list N snapshots': {
    usual: 5,
    async prepare({ b, sandbox, id, size }) {
      for (const i of numbers(size)) {
        await sandbox.createSnapshot({ name: `${id}-${i}` })
        b.after(() => Sandbox.deleteSnapshot(`${id}-${i}`))
      }
    },
    js: async ({ sandbox }) => (await everyItem(sandbox.listSnapshots())).length,
    hutch: 'hutch snapshot ls | grep -c $ID',
    e2b: 'e2b sandbox snapshot list $ID | grep -c $ID',
  },
  'allow N domains': {
    usual: 500,
    before: ({ sandbox }) => sandbox.updateNetwork({}),
    js: ({ sandbox, size }) => sandbox.updateNetwork({ allowOut: numbers(size).map((i) => `host${i}.test`), denyOut: [ALL_TRAFFIC] }),
    check: async ({ sandbox }) => (await sandbox.getInfo()).network.allowOut.length,
  },
  'list N secrets': {
    usual: 20,
    async prepare({ b, id, size }) {
      for (const i of numbers(size)) {
        await Secret.create(`${id}-${i}`, 'value')
        b.after(() => Secret.destroy(`${id}-${i}`))
      }
    },
    js: async () => (await everyItem(Secret.list())).length,
  },
}
