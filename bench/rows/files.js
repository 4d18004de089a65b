import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'

const small = randomBytes(450).toString('hex')
const mebibytes = 64
const large = () => new Blob([randomBytes(mebibytes << 20)])

/** A row that times what `prepare` returns, given a sandbox's files. */
function row(name, figures, count, prepare) {
  return {
    name,
    scale: 'bash',
    floor: true,
    ...figures,
    async run(b) {
      const sandbox = await b.sandbox()
      const { work, ...hooks } = await prepare(sandbox.files, sandbox)
      return b.time(count, work, hooks)
    },
  }
}

const rate = { amount: mebibytes, unit: 'MiB/s' }

export default [
  row('write 900 bytes', { peer: 4.0, target: 2.0 }, 3000, (files) => ({ work: () => files.write('small', small) })),
  row('read 900 bytes', { peer: 4.3, target: 2.1 }, 3000, async (files) => {
    await files.write('small', small)
    return { work: async () => assert.equal(await files.read('small'), small) }
  }),
  row('write 500 files of 2 KB in one call', { peer: 198, target: 95 }, 20, (files) => {
    const batch = Array.from({ length: 500 }, (_, i) => ({ path: `many/${i}.txt`, data: randomBytes(1000).toString('hex') }))
    return { work: () => files.write(batch), after: () => files.remove('many') }
  }),
  row('list 3,000 entries', { peer: 543, target: 135 }, 20, async (files, sandbox) => {
    await sandbox.commands.run('mkdir wide && touch wide/file-{1..3000}.txt')
    return { work: async () => assert.equal((await files.list('wide')).length, 3000) }
  }),
  row(`upload ${mebibytes} MiB`, { ...rate, peer: 63, target: 250 }, 10, (files) => {
    const data = large()
    return { work: () => files.write('large', data) }
  }),
  row(`download ${mebibytes} MiB`, { ...rate, peer: 110, target: 330 }, 10, async (files) => {
    await files.write('large', large())
    return { work: async () => assert.equal((await files.read('large', { format: 'bytes' })).length, mebibytes << 20) }
  }),
  row('write 900 bytes where only sudo may', { floor: false, scale: undefined }, 30, (files) => ({ work: () => files.write(`/opt/${randomBytes(8).toString('hex')}`, small) })),
]
