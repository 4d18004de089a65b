// The rows for a mount run one script in a sandbox, and then on the host, in a
// directory of the disk that holds the volumes. The script times itself.
import { randomBytes, randomUUID } from 'node:crypto'
import { mkdtemp, open, readFile, rm } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { Volume } from 'e2b'
import { host, sh } from '../../test/js/helpers.js'

const mebibytes = 128
const rate = { amount: mebibytes, unit: 'MiB/s' }

async function newVolume(b) {
  const volume = await Volume.create(randomUUID())
  b.after(() => Volume.destroy(volume.volumeId))
  return volume
}

async function hostDir(b) {
  const dir = await mkdtemp(`${process.env.HUTCH_DATA_DIR}/../plain`)
  b.after(() => rm(dir, { recursive: true }))
  return dir
}

function mounted(name, count, work, { setup = '', ...more } = {}) {
  const script = (dir) => `cd ${dir} && python3 -c '
import os, sqlite3, time
block = os.urandom(1 << 20)
def write(name, data, times=1, sync=False):
    with open(name, "wb", 0) as f:
        for _ in range(times): f.write(data)
        if sync: os.fsync(f.fileno())
def read(name):
    with open(name, "rb", 0) as f:
        while f.readinto(buffer): pass
buffer = bytearray(1 << 20)
${setup}
for i in range(${count + 1}):
    start = time.perf_counter()
    ${work}
    print(time.perf_counter() - start)'`
  // The first sample warms up.
  const samples = (output) => output.trim().split('\n').slice(1).map((seconds) => 1000 * seconds)
  return {
    name,
    async run(b) {
      const sandbox = await b.sandbox({ volumeMounts: { '/data': await newVolume(b) } })
      return samples(await sh(sandbox, script('/data'), { timeoutMs: 0 }))
    },
    host: async (b) => samples(await host('bash', '-c', script(await hostDir(b)))),
    ...more,
  }
}

async function writeDurably(path, data) {
  const file = await open(path, 'w')
  await file.writeFile(data)
  await file.sync()
  await file.close()
}

function content(size, count, bytes, more) {
  const data = () => randomBytes(bytes)
  return [
    {
      name: `writeFile of ${size}`,
      async run(b) {
        const [volume, body] = [await newVolume(b), data()]
        return b.time(count, () => volume.writeFile('/file', body, { force: true }))
      },
      async host(b) {
        const [dir, body] = [await hostDir(b), data()]
        return b.time(count, () => writeDurably(`${dir}/file`, body))
      },
      ...more,
    },
    {
      name: `readFile of ${size}`,
      floor: true,
      async run(b) {
        const volume = await newVolume(b)
        await volume.writeFile('/file', data())
        return b.time(count, () => volume.readFile('/file', { format: 'bytes' }))
      },
      async host(b) {
        const dir = await hostDir(b)
        await writeDurably(`${dir}/file`, data())
        return b.time(count, () => readFile(`${dir}/file`))
      },
      ...more,
    },
  ]
}

const database = 'db = sqlite3.connect("db", isolation_level=None); db.executescript("pragma journal_mode=wal; create table t(v)")'

export default [
  mounted('write and fsync a large file', 5, `write("big", block, ${mebibytes}, sync=True)`, rate),
  mounted('read a large file, cached', 5, 'read("big")', { ...rate, setup: `write("big", block, ${mebibytes})` }),
  mounted('make a file of 4 KiB', 1000, 'write(str(i), block[:4096])'),
  mounted('read a file of 4 KiB', 1000, 'read("small")', { setup: 'write("small", block[:4096])' }),
  mounted('commit a row to SQLite', 200, 'db.execute("insert into t values (1)")', { setup: database }),
  ...content('4 KiB', 100, 4096),
  ...content(`${mebibytes} MiB`, 4, mebibytes << 20, rate),
  {
    name: 'Volume.create',
    run: (b) => b.time(10, () => Volume.create(randomUUID()), { after: (volume) => Volume.destroy(volume.volumeId) }),
  },
  {
    name: "create with a mount and run a command",
    async run(b) {
      const volumeMounts = { '/data': await newVolume(b) }
      async function createAndEcho() {
        const sandbox = await b.sandbox({ volumeMounts })
        await sh(sandbox, 'echo hi')
        return sandbox
      }
      return b.time(20, createAndEcho, { before: () => sleep(250), after: (sandbox) => sandbox.kill() })
    },
  },
]
