// Each job through each client at ten times its usual size, and how much longer that takes.
import { randomBytes } from 'node:crypto'
import { host } from '../../test/js/helpers.js'

const rounds = 3

const jobs = {
  'write files': {
    usual: 300,
    js({ files }, size) {
      const batch = Array.from({ length: size }, (_, i) => ({ path: `many/${i}`, data: randomBytes(1000).toString('hex') }))
      return () => files.write(batch)
    },
  },
  'list entries': {
    usual: 1000,
    prepare: (size) => `mkdir wide; cd wide; seq ${size} | xargs touch`,
    js: ({ files }) => () => files.list('wide'),
    grpc: ['envd/filesystem.proto', 'filesystem.Filesystem/ListDir', { path: 'wide' }],
  },
  'upload MiB': {
    usual: 10,
    js({ files }, size) {
      const data = new Blob([randomBytes(size << 20)])
      return () => files.write('uploaded', data)
    },
  },
  'download MiB': {
    usual: 10,
    prepare: (size) => `head -c ${size}M /dev/urandom >large`,
    js: ({ files }) => () => files.read('large', { format: 'bytes' }),
  },
  'output MiB': {
    usual: 2,
    prepare: (size) => `base64 /dev/urandom | head -c ${size}M >text`,
    js: ({ commands }) => () => commands.run('cat text'),
    grpc: ['envd/process.proto', 'process.Process/Start', { process: { cmd: 'cat', args: ['text'] } }],
  },
}

const python = (client) => async (_, sandbox, name, size) =>
  JSON.parse(await host('python', 'bench/width.py', client, sandbox.sandboxId, name, size, rounds))

const clients = {
  JS: (b, sandbox, name, size) => b.time(rounds, jobs[name].js(sandbox, size)),
  Python: python('sync'),
  'async Python': python('async'),
  grpcurl(b, sandbox, name) {
    const [proto, method, request] = jobs[name].grpc
    const headers = [`E2b-Sandbox-Id: ${sandbox.sandboxId}`, `X-Access-Token: ${sandbox.envdAccessToken}`, 'E2b-Sandbox-Port: 49983']
    const args = ['-plaintext', '-import-path', 'spec', '-proto', proto, ...headers.flatMap((header) => ['-H', header]), '-d', JSON.stringify(request)]
    return b.time(rounds, () => host('sh', '-c', 'grpcurl "$@" >/dev/null', 'sh', ...args, new URL(process.env.E2B_SANDBOX_URL).host, method))
  },
}

export default Object.entries(jobs).flatMap(([name, { usual, prepare, grpc }]) =>
  Object.keys(clients)
    .filter((client) => grpc || client !== 'grpcurl')
    .map((client) => ({
      name: `${name.replace(' ', ` ${10 * usual} `)}, ${client}`,
      async run(b) {
        async function time(size) {
          const sandbox = await b.sandbox()
          if (prepare) await sandbox.commands.run(prepare(size))
          return (await clients[client](b, sandbox, name, size)).toSorted((x, y) => x - y)
        }
        const [small, large] = [await time(usual), await time(10 * usual)]
        b.note('over the time of a tenth of that', 'times', large[rounds >> 1] / small[rounds >> 1])
        return large
      },
    })),
)
