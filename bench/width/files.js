import { randomBytes } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { onHost } from './clients.js'
import { envdFiles, gather, nativeFiles } from './grpc.js'

export const MiB = 1 << 20
export const touch = 'mkdir -p wide; cd wide; seq $SIZE | xargs touch'
export const numbers = (size) => Array.from({ length: size }, (_, i) => i + 1)

export async function manyLocalFiles({ dir, size }) {
  const batch = numbers(size).map((i) => ({ path: `many/${i}`, data: randomBytes(1000).toString('hex') }))
  for (const [i, { data }] of batch.entries()) await writeFile(`${dir}/${i + 1}`, data)
  return { batch }
}

export async function largeLocalFile({ dir, size }) {
  const bytes = randomBytes(size * MiB)
  await writeFile(`${dir}/data`, bytes)
  return { data: new Blob([bytes]) }
}

const pieces = (bytes) => `mkdir many; head -c $((SIZE * ${bytes})) /dev/urandom | split -b ${bytes} --numeric-suffixes=10001 -a 5 - many/`
const pieceNames = (size) => numbers(size).map((i) => `many/${10000 + i}`)
const makeDirectories = ({ commands, size }) => commands.run(`cd wide; seq ${size} | xargs mkdir`)

/** The first message of a watch says that it is armed. */
async function watchByGrpc(made, messages, eventsIn) {
  await messages.next()
  const making = makeDirectories(made)
  let count = 0
  for await (const message of messages) if ((count += eventsIn(message)) >= made.size) break
  await making
  return count
}

export default {
  'write N files': {
    usual: 200,
    floor: true,
    setUp: manyLocalFiles,
    before: 'rm -rf many',
    js: ({ files, batch }) => files.write(batch),
    hutch: 'hutch cp . $ID:many',
    curl: 'envd /files $(ls | sed "s|.*|-Ffile=@&;filename=many/&|") >/dev/null',
    check: 'find many -type f -size 2000c | wc -l',
  },
  'read N files': {
    usual: 10,
    each: 2000,
    prepare: pieces(2000),
    before: onHost('rm -rf many'),
    async js({ files, size }) {
      let bytes = 0
      for (const name of pieceNames(size)) bytes += (await files.read(name, { format: 'bytes' })).length
      return bytes
    },
    hutch: 'hutch cp $ID:many .; cat many/* | wc -c',
    curl: 'envd "/v1/files?path=many/[10001-$((10000 + SIZE))]" | wc -c',
  },
  'list N entries': {
    usual: 500,
    prepare: touch,
    js: async ({ files }) => (await files.list('wide')).length,
    grpc: async (made) => (await gather(envdFiles(made, 'ListDir', { path: 'wide' }), (m) => m.entries)).length,
    native: async (made) => (await gather(nativeFiles(made, 'ListDirectory', { path: 'wide' }), (m) => m.entries)).length,
  },
  'remove N files': {
    usual: 200,
    before: touch,
    js: ({ files }) => files.remove('wide'),
    grpc: (made) => gather(envdFiles(made, 'Remove', { path: 'wide' })),
    native: (made) => gather(nativeFiles(made, 'Remove', { path: 'wide' })),
    check: 'test ! -e wide && echo $SIZE',
  },
  'join N files of 100 KB': {
    usual: 20,
    each: 100_000,
    prepare: pieces(100_000),
    setUp: ({ dir, size }) => writeFile(`${dir}/request`, JSON.stringify({ source_paths: pieceNames(size), destination: 'whole' })),
    native: (made) => gather(nativeFiles(made, 'Compose', { sources: pieceNames(made.size), destination: 'whole' })),
    curl: 'envd /files/compose --json @request',
    check: 'stat -c %s whole; rm whole',
  },
  'watch N events': {
    usual: 200,
    before: 'rm -rf wide; mkdir wide',
    async js(made) {
      let created = 0
      let end
      const ended = new Promise((resolve) => (end = resolve))
      const handle = await made.files.watchDir('wide', ({ type }) => type === 'create' && ++created === made.size && end(), { onExit: end })
      await Promise.all([ended, makeDirectories(made)])
      await handle.stop()
      return created
    },
    grpc: (made) => watchByGrpc(made, envdFiles(made, 'WatchDir', { path: 'wide' }), (m) => (m.filesystem ? 1 : 0)),
    native: (made) => watchByGrpc(made, nativeFiles(made, 'Watch', { path: 'wide' }), (m) => m.events.length),
  },
  'upload N MiB': {
    usual: 10,
    each: MiB,
    setUp: largeLocalFile,
    js: ({ files, data }) => files.write('uploaded', data),
    hutch: 'hutch cp data $ID:uploaded',
    curl: 'envd /v1/files?path=uploaded -T data',
    check: 'stat -c %s uploaded; rm uploaded',
  },
  'download N MiB': {
    usual: 10,
    each: MiB,
    floor: true,
    prepare: 'head -c ${SIZE}M /dev/urandom >large',
    before: onHost('rm -f data'),
    js: async ({ files }) => (await files.read('large', { format: 'bytes' })).length,
    hutch: 'hutch cp $ID:large data; stat -c %s data',
    curl: 'envd /v1/files?path=large -o data; stat -c %s data',
  },
  // The SDKs keep nothing of a stream, which shows what gathering a download costs them.
  'stream N MiB': {
    usual: 10,
    each: MiB,
    prepare: 'head -c ${SIZE}M /dev/urandom >large',
    async js({ files }) {
      let bytes = 0
      for await (const chunk of await files.read('large', { format: 'stream' })) bytes += chunk.length
      return bytes
    },
  },
}
