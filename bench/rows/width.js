// Each job through each client at ten times its usual size, and how much longer that takes.
//
// A job has `usual`, its size, and a way for each client that can do it:
//
//   prepare  a script that runs once; `before` is one that runs ahead of each round, untimed
//   setUp    async (bench, sandbox, size) => what the job needs on the host, given to it last
//   js       (sandbox, size) => the work; width.py has the same for both Python clients
//   hutch    async (sandbox id, size, local directory) => a shell command
//   grpc     [proto file, method, request]
//   floor    true to time the SDKs against the server that does no work as well
import assert from 'node:assert/strict'
import { randomBytes, randomUUID } from 'node:crypto'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { Sandbox as Interpreter } from '@e2b/code-interpreter'
import { Sandbox, Template, Volume } from 'e2b'
import { host } from '../../test/js/helpers.js'

const rounds = 5
const text = (size) => `base64 /dev/urandom | head -c ${size} >text`
const touch = (size) => `mkdir -p wide; cd wide; seq ${size} | xargs touch`

async function temporaryDir(b) {
  const dir = await mkdtemp(`${tmpdir()}/hutch-bench-`)
  b.after(() => rm(dir, { recursive: true }))
  return dir
}

async function writeFiles(dir, count) {
  for (let i = 0; i < count; i++) await writeFile(`${dir}/${i}`, randomBytes(2000))
  return dir
}

async function withVolume(b) {
  const volume = await Volume.create(randomUUID())
  b.after(() => Volume.destroy(volume.volumeId))
  return { volumeMounts: { '/home/user/wide': volume }, envs: { VOLUME: volume.volumeId } }
}

const volumeOf = async ({ commands }) => Volume.connect((await commands.run('printf $VOLUME')).stdout)

// The first step misses the cache, and so do all after it.
const coldTemplate = (options) => Template(options).fromBaseImage().runCmd(`echo ${randomUUID()}`)

const jobs = {
  'write files': {
    usual: 200,
    js({ files }, size) {
      const batch = Array.from({ length: size }, (_, i) => ({ path: `many/${i}`, data: randomBytes(1000).toString('hex') }))
      return () => files.write(batch)
    },
    hutch: async (id, size, dir) => `hutch cp ${await writeFiles(dir, size)} ${id}:many`,
  },
  'list entries': {
    usual: 500,
    prepare: touch,
    js: ({ files }) => () => files.list('wide'),
    grpc: ['envd/filesystem.proto', 'filesystem.Filesystem/ListDir', { path: 'wide' }],
  },
  'remove files': {
    usual: 200,
    before: touch,
    js: ({ files }) => () => files.remove('wide'),
  },
  'watch events': {
    usual: 200,
    before: () => 'rm -rf wide; mkdir wide',
    js: ({ files, commands }, size) =>
      async function watch() {
        let created = 0
        let allCame
        const all = new Promise((resolve) => (allCame = resolve))
        const handle = await files.watchDir('wide', ({ type }) => type === 'create' && ++created === size && allCame())
        await Promise.all([all, commands.run(`cd wide; seq ${size} | xargs mkdir`)])
        await handle.stop()
      },
  },
  'upload MiB': {
    floor: true,
    usual: 10,
    js({ files }, size) {
      const data = new Blob([randomBytes(size << 20)])
      return () => files.write('uploaded', data)
    },
    async hutch(id, size, dir) {
      await writeFile(`${dir}/data`, randomBytes(size << 20))
      return `hutch cp ${dir}/data ${id}:uploaded`
    },
  },
  'download MiB': {
    floor: true,
    usual: 10,
    prepare: (size) => `head -c ${size}M /dev/urandom >large`,
    js: ({ files }) => () => files.read('large', { format: 'bytes' }),
    hutch: (id, _, dir) => `hutch cp ${id}:large ${dir}/data`,
  },
  'output MiB': {
    usual: 2,
    prepare: (size) => text(`${size}M`),
    js: ({ commands }) => () => commands.run('cat text'),
    hutch: (id) => `hutch exec ${id} cat text`,
    grpc: ['envd/process.proto', 'process.Process/Start', { process: { cmd: 'cat', args: ['text'] } }],
  },
  'input KiB': {
    usual: 200,
    js: ({ commands }, size) =>
      async function send() {
        const handle = await commands.run(`head -c ${size}K >/dev/null`, { background: true, stdin: true })
        await handle.sendStdin(new Uint8Array(size << 10))
        await handle.wait()
      },
    hutch: (id, size) => `head -c ${size}K /dev/zero | hutch exec -i ${id} wc -c`,
  },
  'terminal KiB': {
    usual: 100,
    prepare: (size) => text(`${size}K`),
    js: ({ pty }) =>
      async function show() {
        const handle = await pty.create({ cols: 80, rows: 24, onData() {} })
        await pty.sendInput(handle.pid, Buffer.from('exec cat text\n'))
        await handle.wait()
      },
    grpc: ['envd/process.proto', 'process.Process/Start', { process: { cmd: 'cat', args: ['text'] }, pty: { size: { cols: 80, rows: 24 } } }],
  },
  'print lines in a cell': {
    usual: 1000,
    options: () => ({ sdk: Interpreter }),
    js: (sandbox, size) => async () => assert.ifError((await sandbox.runCode(`for i in range(${size}): print(i)`)).error),
  },
  'list entries of a volume': {
    usual: 200,
    options: withVolume,
    prepare: touch,
    async js(sandbox, size) {
      const volume = await volumeOf(sandbox)
      return async () => assert.equal((await volume.list('/')).length, size)
    },
  },
  'write MiB to a volume': {
    usual: 10,
    options: withVolume,
    async js(sandbox, size) {
      const [volume, data] = [await volumeOf(sandbox), new Blob([randomBytes(size << 20)])]
      return () => volume.writeFile('/large', data, { force: true })
    },
  },
  'list sandboxes': {
    usual: 20,
    async setUp(b, { sandboxId }, size) {
      for (let i = 0; i < size; i++) await b.sandbox({ metadata: { beside: sandboxId } })
    },
    js: ({ sandboxId }, size) =>
      async function list() {
        const [pages, all] = [Sandbox.list({ query: { metadata: { beside: sandboxId } } }), []]
        while (pages.hasNext) all.push(...(await pages.nextItems()))
        assert.equal(all.length, size)
      },
    hutch: (id) => `hutch ls -l beside=${id}`,
  },
  'fork copies and kill them': {
    usual: 2,
    js: (sandbox, count) => async () => {
      for (const copy of await sandbox.fork({ count })) await copy.kill()
    },
    hutch: (id, size) => `hutch fork -n ${size} ${id} | xargs hutch kill`,
  },
  'build steps': {
    usual: 2,
    js: (_, size) => () => Template.build(Array.from({ length: size }).reduce((template, _, i) => template.runCmd(`touch ${i}`), coldTemplate()), 'bench-wide'),
    hutch: (_, size) => `hutch templates build bench-wide --run "echo $$" $(seq -f '--run=>%g' ${size}) 2>&1`,
  },
  'copy files into a build': {
    usual: 200,
    setUp: async (b, _, size) => writeFiles(await temporaryDir(b), size),
    js: (_, __, dir) => () => Template.build(coldTemplate({ fileContextPath: dir }).copy('.', 'wide'), 'bench-wide'),
  },
}

/** Times each case with the work that `workOf` gives for it. */
const oneByOne = (workOf) => async (b, job, cases) => {
  const samples = []
  for (const { sandbox, size, before, made } of cases) {
    samples.push(await b.time(rounds, await workOf(b, job, sandbox, size, made), { before: () => before && sandbox.commands.run(before) }))
  }
  return samples
}

const python = (client) => async (_, { name }, cases) => {
  const sent = cases.map(({ sandbox, ...rest }) => ({ id: sandbox.sandboxId, ...rest }))
  return JSON.parse(await host('python', 'bench/width.py', client, name, rounds, JSON.stringify(sent)))
}

const clients = {
  JS: { time: oneByOne((_, job, ...given) => job.js(...given)) },
  Python: { time: python('sync') },
  'async Python': { time: python('async') },
  hutch: {
    needs: 'hutch',
    time: oneByOne(async (b, job, sandbox, size) => {
      const command = await job.hutch(sandbox.sandboxId, size, await temporaryDir(b))
      return () => host('sh', '-c', `${command} >/dev/null`)
    }),
  },
  grpcurl: {
    needs: 'grpc',
    time: oneByOne((_, { grpc: [proto, method, request] }, sandbox) => {
      const headers = [`E2b-Sandbox-Id: ${sandbox.sandboxId}`, `X-Access-Token: ${sandbox.envdAccessToken}`, 'E2b-Sandbox-Port: 49983']
      const args = ['-plaintext', '-import-path', 'spec', '-proto', proto, ...headers.flatMap((header) => ['-H', header]), '-d', JSON.stringify(request)]
      return () => host('sh', '-c', 'grpcurl "$@" >/dev/null', 'sh', ...args, new URL(process.env.E2B_SANDBOX_URL).host, method)
    }),
  },
}

function row(job, client) {
  return {
    name: `${job.name.replace(' ', ` ${10 * job.usual} `)}, ${client}`,
    floor: job.floor && !clients[client].needs,
    async run(b) {
      const cases = []
      for (const size of [job.usual, 10 * job.usual]) {
        const sandbox = await b.sandbox({ metadata: { size: `${size}` }, ...(await job.options?.(b)) })
        if (job.prepare) await sandbox.commands.run(job.prepare(size))
        cases.push({ sandbox, size, before: job.before?.(size), made: await job.setUp?.(b, sandbox, size) })
      }
      const [small, large] = await clients[client].time(b, job, cases)
      const median = (samples) => samples.toSorted((x, y) => x - y)[rounds >> 1]
      b.note('over the time of a tenth of that', 'times', median(large) / median(small))
      return large
    },
  }
}

export default Object.entries(jobs).flatMap(([name, job]) =>
  Object.entries(clients)
    .filter(([, { needs = 'js' }]) => job[needs])
    .map(([client]) => row({ name, ...job }, client)),
)
