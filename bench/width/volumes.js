import { randomUUID } from 'node:crypto'
import { Volume } from 'e2b'
import { sh } from '../../test/js/helpers.js'
import { largeLocalFile, MiB, numbers, touch } from './files.js'

async function newVolume(b, name) {
  const volume = await Volume.create(name)
  b.after(() => Volume.destroy(volume.volumeId))
  return volume
}

/** A job whose sandbox has a volume at ~/wide. */
const mounted = ({ setUp, ...job }) => ({
  async options(b) {
    const volume = await newVolume(b, randomUUID())
    return { volumeMounts: { '/home/user/wide': volume }, envs: { VOLUME: volume.volumeId } }
  },
  async setUp(made) {
    const given = await sh(made.sandbox, 'echo $VOLUME')
    return { given, volume: await Volume.connect(given), ...(await setUp?.(made)) }
  },
  ...job,
})

export default {
  'list N entries of a volume': mounted({
    usual: 200,
    prepare: touch,
    js: async ({ volume }) => (await volume.list('/')).length,
    guest: 'ls -l wide | grep -c ^-',
  }),
  'write N MiB to a volume': mounted({
    usual: 10,
    each: MiB,
    setUp: largeLocalFile,
    js: ({ volume, data }) => volume.writeFile('/large', data),
    guest: 'dd if=/dev/zero of=wide/large bs=1M count=$SIZE conv=fsync',
    check: 'stat -c %s wide/large; rm wide/large',
  }),
  'read N MiB from a volume': mounted({
    usual: 10,
    each: MiB,
    prepare: 'head -c ${SIZE}M /dev/urandom >wide/large',
    js: async ({ volume }) => (await volume.readFile('/large', { format: 'bytes' })).length,
    guest: 'dd if=wide/large of=/dev/null bs=1M 2>&1 | grep -oP "^\\d+(?= bytes)"',
  }),
  'list N volumes': {
    usual: 3,
    async prepare({ b, id, size }) {
      for (const i of numbers(size)) await newVolume(b, `${id}-${i}`)
    },
    js: async ({ id }) => (await Volume.list()).filter(({ name }) => name.startsWith(id)).length,
    hutch: 'hutch volumes ls | grep -c $ID',
  },
}
