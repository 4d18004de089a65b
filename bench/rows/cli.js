// Each job through `hutch`, with the start of its process, and then through the
// JS SDK in a process that is already up and connected.
import { execFile } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { promisify } from 'node:util'

const MiB = 1 << 20
const hutch = (...args) => promisify(execFile)('hutch', args, { encoding: 'buffer', maxBuffer: 64 * MiB })
const rate = (amount) => ({ amount, unit: 'MiB/s' })

/** Two rows. `prepare` gets a sandbox and a local directory, and returns both ways to do the job. */
function pair(name, figures, count, prepare) {
  return ['hutch', 'SDK'].map((way) => ({
    name: `${name}, by ${way}`,
    ...figures,
    async run(b) {
      const dir = await mkdtemp(`${tmpdir()}/hutch-bench-`)
      b.after(() => rm(dir, { recursive: true }))
      const ways = await prepare(await b.sandbox(), dir)
      return b.time(count, ways[way], { after: ways.after })
    },
  }))
}

function transfers(name, size, figures, count) {
  return [
    ...pair(`upload ${name}`, figures, count, async ({ sandboxId, files }, dir) => {
      await writeFile(`${dir}/data`, randomBytes(size))
      return {
        hutch: () => hutch('cp', `${dir}/data`, `${sandboxId}:data`),
        SDK: async () => files.write('data', new Blob([await readFile(`${dir}/data`)])),
      }
    }),
    ...pair(`download ${name}`, figures, count, async ({ sandboxId, files }, dir) => {
      await files.write('data', new Blob([randomBytes(size)]))
      return {
        hutch: () => hutch('cp', `${sandboxId}:data`, `${dir}/data`),
        SDK: async () => writeFile(`${dir}/data`, await files.read('data', { format: 'bytes' })),
        after: () => rm(`${dir}/data`),
      }
    }),
  ]
}

function command(name, figures, count, line) {
  return pair(name, figures, count, ({ sandboxId, commands }) => ({
    hutch: () => hutch('exec', sandboxId, ...line.split(' ')),
    SDK: () => commands.run(line),
  }))
}

export default [
  { name: 'start of the program alone', run: (b) => b.time(20, () => hutch('version')) },
  { name: 'run true, from create to kill', run: (b) => b.time(10, () => hutch('run', 'true')) },
  ...command('exec true', {}, 20, 'true'),
  ...command('exec with 32 MiB of output', rate(32), 5, `head -c ${32 * MiB} /dev/zero`),
  ...transfers('900 bytes', 900, {}, 20),
  ...transfers('64 MiB', 64 * MiB, rate(64), 5),
  ...pair('upload 500 files of 2 KB', {}, 5, async ({ sandboxId, files }, dir) => {
    for (let i = 0; i < 500; i++) await writeFile(`${dir}/${i}`, randomBytes(2000))
    const load = async (name) => ({ path: `many/${name}`, data: new Blob([await readFile(`${dir}/${name}`)]) })
    return {
      hutch: () => hutch('cp', dir, `${sandboxId}:many`),
      SDK: async () => files.write(await Promise.all((await readdir(dir)).map(load))),
      after: () => files.remove('many'),
    }
  }),
  ...pair('download 500 files of 2 KB', {}, 5, async ({ sandboxId, files, commands }, dir) => {
    await commands.run('mkdir many && head -c 1000000 /dev/urandom | split -b 2000 - many/')
    const save = async ({ name, path }) => writeFile(`${dir}/many/${name}`, await files.read(path, { format: 'bytes' }))
    return {
      hutch: () => hutch('cp', `${sandboxId}:many`, dir),
      async SDK() {
        await mkdir(`${dir}/many`)
        await Promise.all((await files.list('many')).map(save))
      },
      after: () => rm(`${dir}/many`, { recursive: true }),
    }
  }),
]
