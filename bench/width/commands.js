import { Sandbox as Interpreter } from '@e2b/code-interpreter'
import { MiB, numbers } from './files.js'
import { envdProcesses, gather, nativeProcesses } from './grpc.js'

// Each line of 64 bytes has one mark, which a terminal neither adds nor drops.
const text = (unit) => `base64 -w 62 /dev/urandom | sed s/^/%/ | head -c \${SIZE}${unit} >text`
const marksIn = (bytes) => bytes.toString().split('%').length - 1
const size = { cols: 80, rows: 24 }

const printed = async (messages) => {
  const pieces = await gather(messages, (m) => m.output?.data ?? m.event?.data?.stdout ?? m.event?.data?.pty)
  return Buffer.concat(pieces.map((piece) => Buffer.from(piece, 'base64')))
}
const envdStart = (made, script, more) => envdProcesses(made, 'Start', { process: { cmd: 'sh', args: ['-c', script], envs: more?.envs }, pty: more?.pty })
const nativeStart = (made, script, { env, ...more } = {}) => nativeProcesses(made, 'Start', { config: { program: 'sh', args: ['-c', script], env }, ...more })

const countInput = ({ size }) => `head -c ${size}K | wc -c`
const input = ({ size }) => Buffer.alloc(size << 10)
const countVariables = 'env | grep -c ^WIDE'
const variables = ({ size }) => Object.fromEntries(numbers(size).map((i) => [`WIDE${i}`, 'value']))
const variableFlags = '$(seq -f "-e WIDE%g=value" $SIZE)'

export default {
  'output N MiB': {
    usual: 2,
    each: MiB,
    prepare: text('M'),
    js: async ({ commands }) => (await commands.run('cat text')).stdout.length,
    hutch: 'hutch exec $ID cat text | wc -c',
    e2b: 'e2b sandbox exec $ID cat text </dev/null >text; stat -c %s text',
    grpc: async (made) => (await printed(envdStart(made, 'exec cat text'))).length,
    native: async (made) => (await printed(nativeStart(made, 'exec cat text'))).length,
  },
  'input N KiB': {
    usual: 200,
    each: 1024,
    async js(made) {
      const handle = await made.commands.run(countInput(made), { background: true, stdin: true })
      await handle.sendStdin(input(made))
      return (await handle.wait()).stdout
    },
    hutch: 'head -c ${SIZE}K /dev/zero | hutch exec -i $ID wc -c',
    e2b: 'head -c ${SIZE}K /dev/zero | e2b sandbox exec $ID wc -c',
    async grpc(made) {
      const events = envdStart(made, countInput(made))
      const { pid } = (await events.next()).value.event.start
      await gather(envdProcesses(made, 'SendInput', { process: { pid }, input: { stdin: input(made).toString('base64') } }))
      return printed(events)
    },
    async native(made) {
      const events = nativeStart(made, countInput(made), { stdin: true })
      const { pid } = (await events.next()).value.started
      await gather(nativeProcesses(made, 'WriteInput', { process: { pid }, data: input(made).toString('base64') }))
      return printed(events)
    },
  },
  'terminal N KiB': {
    usual: 100,
    each: 1024 / 64,
    prepare: text('K'),
    async js({ sandbox: { pty } }) {
      const shown = []
      const handle = await pty.create({ ...size, onData: (data) => shown.push(data) })
      await pty.sendInput(handle.pid, Buffer.from('exec cat text\n'))
      await handle.wait()
      return marksIn(Buffer.concat(shown))
    },
    hutch: 'hutch exec -t $ID cat text | grep -c %',
    // It needs a terminal of its own.
    e2b: 'echo exec cat text | script -qec "e2b sandbox connect $ID" /dev/null | grep -c %',
    grpc: async (made) => marksIn(await printed(envdStart(made, 'exec cat text', { pty: { size } }))),
    native: async (made) => marksIn(await printed(nativeStart(made, 'exec cat text', { terminal: size }))),
  },
  'read N KiB of past output': {
    usual: 50,
    each: 1024,
    prepare: text('K'),
    async setUp({ commands }) {
      const handle = await commands.run('cat text', { background: true })
      await handle.wait()
      return { given: handle.pid }
    },
    hutch: 'hutch logs $ID $GIVEN | wc -c',
    native: async (made) => (await printed(nativeProcesses(made, 'Attach', { process: { pid: made.given }, from: {} }))).length,
  },
  'pass N variables': {
    usual: 100,
    js: async (made) => (await made.commands.run(countVariables, { envs: variables(made) })).stdout,
    hutch: `hutch exec ${variableFlags} $ID ${countVariables}`,
    e2b: `e2b sandbox exec ${variableFlags} $ID </dev/null ${countVariables}`,
    grpc: (made) => printed(envdStart(made, countVariables, { envs: variables(made) })),
    native: (made) => printed(nativeStart(made, countVariables, { env: variables(made) })),
  },
  'list N processes': {
    usual: 5,
    prepare: ({ commands, size }) => Promise.all(numbers(size).map(async () => (await commands.run('sleep 600', { background: true })).disconnect())),
    js: async ({ commands }) => (await commands.list()).length,
    grpc: async (made) => (await gather(envdProcesses(made, 'List'), (m) => m.processes)).length,
    native: async (made) => (await gather(nativeProcesses(made, 'ListProcesses'), (m) => m.processes)).length,
  },
  'print N lines in a cell': {
    usual: 1000,
    options: () => ({ sdk: Interpreter }),
    js: async ({ sandbox, size }) => (await sandbox.runCode(`for i in range(${size}): print(i)`)).logs.stdout.join('').split('\n').length - 1,
  },
  'return N rows from a cell': {
    usual: 5000,
    options: () => ({ sdk: Interpreter }),
    js: async ({ sandbox, size }) => (await sandbox.runCode(`import pandas; pandas.DataFrame({"n": range(${size})})`)).results[0].data.n.length,
  },
}
