import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { createSandbox, eventually, sh } from './helpers.js'
import { Terminal } from './terminal.js'

const sandbox = await createSandbox({ after })
const { pty } = sandbox

test('a terminal has its account, directory, variables and size', async () => {
  const terminal = await Terminal.create(sandbox, { cols: 101, rows: 33, user: 'root', cwd: '/tmp', envs: { MINE: 'é' } })
  await terminal.enter('echo $USER $PWD $MINE $TERM $(stty size) $(tty) >/dev/tty', /root \/tmp é xterm-256color 33 101 \/dev\/pts\/\d+\r\n/)
  await terminal.type('exit 7\n')
  await assert.rejects(terminal.handle.wait(), { exitCode: 7 })
})

test('a resize reaches the program in front', async () => {
  const terminal = await Terminal.create(sandbox)
  await terminal.enter(`bash -c 'trap "stty size; exit" WINCH; echo $((6*7)); while sleep 0.1; do :; done'`, /42\r\n/)
  await pty.resize(terminal.pid, { cols: 132, rows: 50 })
  await terminal.shows(/50 132\r\n/)
  await pty.kill(terminal.pid)
})

test('Ctrl-Z, fg, Ctrl-C and Ctrl-D do what they do on any terminal', async () => {
  const terminal = await Terminal.create(sandbox)
  await terminal.enter('tr a-z A-Z\nfirst', /FIRST/)
  await terminal.type('\x1a')
  await terminal.shows(/Stopped/)
  await terminal.enter('fg\nsecond', /SECOND/)
  await terminal.type('\x03')
  await terminal.shows(/\$ $/)
  await terminal.enter('echo status $?; true', /status 130\r\n.*\$ $/s)
  await terminal.type('\x04')
  assert.equal((await terminal.handle.wait()).exitCode, 0)
})

test('streamed input is typed as it comes', async () => {
  const terminal = await Terminal.create(sandbox)
  const input = pty.streamInput(terminal.pid)
  await input.send('echo $((6*7))\n')
  await terminal.shows(/42\r\n/)
  await input.send('exit\n')
  await input.close()
  await terminal.handle.wait()
})

test('a large paste and a large output arrive whole', async () => {
  const terminal = await Terminal.create(sandbox)
  const text = Array.from({ length: 20_000 }, (_, i) => `line ${i}\n`).join('')
  await terminal.enter('stty -echo; echo $((6*7)); cat >pasted; cat pasted; exit', /42\r\n/)
  await terminal.type(`${text}\x04`)
  await terminal.handle.wait()
  assert.ok(terminal.screen.replaceAll('\r', '').includes(text))
})

test('a terminal is listed, and can be left and joined again', async () => {
  const first = await Terminal.create(sandbox)
  await first.enter('KEPT=$((6*7)); echo $KEPT', /42\r\n/)
  await first.handle.disconnect()
  assert.deepEqual((await sandbox.commands.list()).find(({ pid }) => pid === first.pid).args, ['-i', '-l'])
  const second = await Terminal.connect(sandbox, first.pid)
  await second.enter('echo kept $KEPT', /kept 42/)
  await second.handle.kill()
})

test("kill ends the shell's jobs too", async () => {
  const terminal = await Terminal.create(sandbox)
  await terminal.enter('sleep 601 & echo $((6*7)); sleep 602', /42\r\n/)
  assert.equal(await pty.kill(terminal.pid), true)
  await assert.rejects(terminal.handle.wait(), { error: 'signal: killed' })
  await eventually(() => sh(sandbox, '! pgrep -x sleep'))
  assert.equal(await pty.kill(terminal.pid), false)
})

test('a call for the other kind of process is refused', async () => {
  const terminal = await Terminal.create(sandbox)
  await assert.rejects(sandbox.commands.sendStdin(terminal.pid, 'x'), /on a terminal/)
  await assert.rejects(sandbox.commands.closeStdin(terminal.pid), /Ctrl-D/)
  await assert.rejects(pty.resize(terminal.pid, { cols: 70_000, rows: 1 }), /at most 65535/)
  const piped = await sandbox.commands.run('cat', { background: true, stdin: true })
  await assert.rejects(pty.sendInput(piped.pid, Buffer.from('x')), /no terminal/)
  await assert.rejects(pty.resize(piped.pid, { cols: 1, rows: 1 }), /no terminal/)
  await Promise.all([piped.kill(), terminal.handle.kill()])
})
