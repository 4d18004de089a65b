import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { text } from 'node:stream/consumers'

const MiB = 1 << 20
const print = (size) => `head -c ${size} /dev/zero`

export default [
  {
    name: '32 MiB of standard output',
    amount: 32,
    unit: 'MiB/s',
    peer: 35,
    target: 70,
    scale: 'bash',
    floor: true,
    async run(b) {
      const sandbox = await b.sandbox()
      return b.time(10, async () => assert.equal((await sandbox.commands.run(print(32 * MiB))).stdout.length, 32 * MiB))
    },
    host: (b) => b.time(10, () => text(spawn('bash', ['-c', print(32 * MiB)]).stdout)),
  },
  {
    name: '20,000 lines, written one by one',
    async run(b) {
      const sandbox = await b.sandbox()
      return b.time(10, () => sandbox.commands.run('for i in {1..20000}; do echo line $i; done'))
    },
    host: (b) => b.time(10, () => text(spawn('bash', ['-c', 'for i in {1..20000}; do echo line $i; done']).stdout)),
  },
  {
    name: '32 MiB of standard input, 1 MiB a call',
    amount: 32,
    unit: 'MiB/s',
    async run(b) {
      const sandbox = await b.sandbox()
      const handle = await sandbox.commands.run('cat >/dev/null', { background: true, stdin: true, timeoutMs: 0 })
      const data = new Uint8Array(MiB)
      return b.time(3, async () => {
        for (let i = 0; i < 32; i++) await handle.sendStdin(data)
      })
    },
  },
  {
    name: "a keystroke's echo from bash in a PTY",
    async run(b) {
      const { pty } = await b.sandbox()
      let onData
      const shows = (wanted) => new Promise((resolve) => (onData = (data) => Buffer.from(data).includes(wanted) && resolve()))
      const prompt = shows('$ ')
      const { pid } = await pty.create({ cols: 1000, rows: 24, timeoutMs: 0, onData: (data) => onData(data) })
      await prompt
      let sent
      function press() {
        const echo = shows('x')
        sent = pty.sendInput(pid, Buffer.from('x'))
        return echo
      }
      return b.time(500, press, { after: () => sent })
    },
  },
]
