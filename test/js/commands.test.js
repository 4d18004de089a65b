import assert from 'node:assert/strict'
import { createHash, randomBytes } from 'node:crypto'
import { after, test } from 'node:test'
import { CommandExitError, InvalidArgumentError, NotFoundError, RateLimitError, Sandbox, TimeoutError } from 'e2b'
import { createSandbox, eventually, sh } from './helpers.js'

const sandbox = await createSandbox({ after }, { envs: { SHARED: 'sandbox', OWN: 'sandbox', E2B_SANDBOX_ID: 'forged' } })
const { commands } = sandbox

const background = (command, options) => commands.run(command, { background: true, timeoutMs: 0, ...options })
const printed = (handle, pattern) => eventually(() => assert.match(handle.stdout, pattern))
const gone = (pid) => eventually(() => sh(sandbox, `test ! -e /proc/${pid}`))
const sha256 = (data) => createHash('sha256').update(data).digest('hex')

test('a command gives its two outputs apart, to callbacks too', async () => {
  const seen = { stdout: '', stderr: '' }
  const result = await commands.run('echo out; echo err >&2; echo more >/dev/stdout', {
    onStdout: (text) => (seen.stdout += text),
    onStderr: (text) => (seen.stderr += text),
  })
  assert.deepEqual(seen, { stdout: 'out\nmore\n', stderr: 'err\n' })
  assert.deepEqual(result, { ...seen, exitCode: 0, error: undefined })
})

test('a failure carries its status', async () => {
  await assert.rejects(commands.run('echo why >&2; exit 3'), (error) => {
    assert.ok(error instanceof CommandExitError)
    assert.deepEqual([error.exitCode, error.error, error.stderr], [3, 'exit status 3', 'why\n'])
    return true
  })
  await assert.rejects(commands.run('no-such-program'), { exitCode: 127, stderr: /not found/ })
  await assert.rejects(commands.run('kill -TERM $$'), { exitCode: -1, error: 'signal: terminated' })
})

test('a command runs exactly as sent, in a shell of its own', async () => {
  const command = `cat /proc/$$/cmdline; : 'a "b" é\t\r\n'`
  assert.equal((await commands.run(command)).stdout, ['/bin/bash', '-l', '-c', command, ''].join('\0'))
  await sh(sandbox, 'export LEFT=over; cd /tmp; umask 077')
  assert.equal(await sh(sandbox, 'echo "${LEFT-}" $PWD $(umask)'), '/home/user 0022')
})

test('large output arrives whole, though chunks split its characters', async () => {
  const { stdout, stderr } = await commands.run('yes 日本語🐇 | head -n 400000; seq 300000 >&2')
  assert.equal(sha256(stdout), sha256('日本語🐇\n'.repeat(400_000)))
  assert.equal(sha256(stderr), sha256(Array.from({ length: 300_000 }, (_, i) => `${i + 1}\n`).join('')))
})

test("a command's variables override the sandbox's", async () => {
  const output = await sh(sandbox, 'echo $SHARED $OWN $E2B_SANDBOX $E2B_SANDBOX_ID $USER $HOME', { envs: { OWN: 'command' } })
  assert.equal(output, `sandbox command true ${sandbox.sandboxId} user /home/user`)
  await assert.rejects(commands.run('true', { envs: { 'A=B': '' } }), InvalidArgumentError)
})

test('any account of the guest can run a command, with its groups', async () => {
  await sh(sandbox, 'useradd --create-home --groups audio late', { user: 'root' })
  assert.equal(await sh(sandbox, 'echo $(id -un) $(id -Gn) $PWD', { user: 'late' }), 'late late audio /home/late')
  await assert.rejects(commands.run('true', { user: 'stranger' }), { name: 'InvalidArgumentError', message: /stranger/ })
})

test('cwd resolves against the home, and a bad one is named', async () => {
  await sh(sandbox, 'mkdir "a b"; touch plain')
  for (const cwd of ['a b', '~/a b', '/home/user/a b']) assert.equal(await sh(sandbox, 'pwd', { cwd }), '/home/user/a b')
  for (const [cwd, message] of [
    ['/missing', /cwd '\/missing' does not exist/],
    ['plain', /plain' is not a directory/],
    ['/root', /\/root.*permission denied/],
    ['~root', /~root/],
  ]) {
    await assert.rejects(commands.run('pwd', { cwd }), { name: 'InvalidArgumentError', message })
  }
})

test('stdin is off unless it is asked for', async () => {
  assert.equal(await sh(sandbox, 'cat'), '')
  const handle = await background('sleep 600')
  await assert.rejects(handle.sendStdin('x'), /stdin off/)
  await handle.kill()
})

test('input arrives in order, by call and by stream, until it is closed', async () => {
  const handle = await background('sha256sum', { stdin: true })
  const parts = [randomBytes(1 << 20), 'é\n', randomBytes(300_000), 'streamed', 'last']
  await commands.sendStdin(handle.pid, parts[0])
  await handle.sendStdin(parts[1])
  const input = commands.streamInput(handle.pid)
  await input.send(parts[2])
  await input.send(parts[3])
  await input.close()
  await handle.sendStdin(parts[4])
  await commands.closeStdin(handle.pid)
  assert.equal((await handle.wait()).stdout, `${sha256(Buffer.concat(parts.map((part) => Buffer.from(part))))}  -\n`)
})

test('streamed input reaches the process before the stream ends', async () => {
  const handle = await background('cat', { stdin: true })
  const input = commands.streamInput(handle.pid)
  await input.send('early\n')
  await printed(handle, /early/)
  await input.close()
  await handle.closeStdin()
  await handle.wait()
})

test('input that meets an exit finds no process, and a process that lives on has closed it', async () => {
  const moreThanAPipeHolds = Buffer.alloc(1 << 20, '\n')
  const exiting = await background('read; exec <&-; for i in {1..2000}; do :; done', { stdin: true })
  await assert.rejects(exiting.sendStdin(moreThanAPipeHolds), NotFoundError)
  const living = await background('read; exec <&-; sleep 600', { stdin: true })
  await assert.rejects(living.sendStdin(moreThanAPipeHolds), /is closed/)
  await living.kill()
})

test('input past the message limit is refused, and none of it is written', async () => {
  const handle = await background('wc -c', { stdin: true })
  await assert.rejects(handle.sendStdin(new Uint8Array(4 << 20)), RateLimitError)
  await handle.closeStdin()
  assert.equal((await handle.wait()).stdout, '0\n')
})

test('a program that prints to a pipe is told to write 8 KiB at a time', async () => {
  const script = 'import os; print(os.fstat(1).st_blksize, os.fstat(os.open("/etc/hosts", 0)).st_blksize)'
  assert.equal((await commands.run(`python3 -c '${script}'`)).stdout, '8192 4096\n')
})

test('list shows what runs, as it was sent', async () => {
  const handle = await background('sleep 600', { cwd: '/tmp', envs: { A: 'b' } })
  const listed = async () => (await commands.list()).find(({ pid }) => pid === handle.pid)
  assert.deepEqual(await listed(), { pid: handle.pid, cmd: '/bin/bash', args: ['-l', '-c', 'sleep 600'], envs: { A: 'b' }, cwd: '/tmp' })
  await handle.kill()
  assert.equal(await listed(), undefined)
})

test('kill leaves no children', async () => {
  const handle = await background('sleep 600 & echo $!; wait')
  await printed(handle, /\n/)
  assert.equal(await commands.kill(handle.pid), true)
  await assert.rejects(handle.wait(), { exitCode: -1, error: 'signal: killed' })
  await gone(parseInt(handle.stdout))
  assert.equal(await commands.kill(handle.pid), false)
})

test('kill reaches a child in a group of its own, but not one in its own session', async () => {
  const handle = await background("timeout 600 sh -c 'echo kept $$; exec sleep 600' & setsid sh -c 'echo left $$; exec sleep 600' & wait")
  await printed(handle, /^(\w+ \d+\n){2}$/)
  const { kept, left } = Object.fromEntries(handle.stdout.trim().split('\n').map((line) => line.split(' ')))
  await handle.kill()
  await gone(kept)
  await sh(sandbox, `kill ${left}`)
})

test('a command that the kernel cannot take is refused with the cause', async () => {
  await assert.rejects(commands.run('echo a\0b'), /NUL byte/)
  await assert.rejects(commands.run(`: ${'x'.repeat(128 << 10)}`), /argument list too long/)
})

test('a pid that was not started here is not found', async () => {
  assert.equal(await commands.kill(1), false)
  await assert.rejects(commands.connect(999_999), NotFoundError)
  await assert.rejects(commands.sendStdin(999_999, 'x'), NotFoundError)
  await assert.rejects(commands.closeStdin(999_999), NotFoundError)
})

test('the timeout kills the one pid, attached or not, and its server lives on', async () => {
  const script = (name) => `(while sleep 0.2; do echo alive; echo >>${name}.beats; done) & echo $! >${name}; exec sleep 600`
  const start = (name) => background(script(name), { timeoutMs: 4000 })
  const [attached, detached] = await Promise.all([start('attached'), start('detached')])
  await detached.disconnect()
  await assert.rejects(attached.wait(), TimeoutError)
  await Promise.all([gone(attached.pid), gone(detached.pid)])
  await sh(sandbox, 'rm -f *.beats')
  await eventually(() => sh(sandbox, 'cat attached.beats detached.beats'))
  await sh(sandbox, 'kill $(cat attached detached)')
})

test('a child that floods the output does not hold up a kill, and lives on', async () => {
  const flood = "setsid bash -c 'echo $$ >&2; while echo flood; do :; done' & exec sleep 600"
  const killed = await background(flood)
  await printed(killed, /(flood\n){100}/)
  await killed.kill()
  await assert.rejects(killed.wait(), { error: 'signal: killed' })
  await sh(sandbox, `sleep 0.2; kill ${killed.stderr}`)
})

test('output arrives whole through floods and lulls', async () => {
  const { stdout } = await commands.run('for i in {1..2000}; do echo $i; ((i % 200)) || sleep 0.03; done', { timeoutMs: 0 })
  assert.ok(stdout === Array.from({ length: 2000 }, (_, i) => `${i + 1}\n`).join(''))
})

test("connect's timeout ends only the stream", async () => {
  const handle = await background('cat', { stdin: true })
  await assert.rejects(async () => (await commands.connect(handle.pid, { timeoutMs: 300 })).wait(), TimeoutError)
  await handle.sendStdin('still here')
  await handle.closeStdin()
  assert.equal((await handle.wait()).stdout, 'still here')
})

test('the end waits for a child that holds the output, and for no other', async () => {
  assert.equal(await sh(sandbox, '(sleep 0.3; echo late) & echo early'), 'early\nlate')
  await sh(sandbox, `kill ${await sh(sandbox, 'sleep 600 >/dev/null 2>&1 & echo $!')}`)
})

test('connect gives what was printed with nobody attached, even after the exit', async () => {
  const first = await background('echo seen; read; echo unseen; exit 4', { stdin: true })
  await printed(first, /seen/)
  await first.disconnect()
  await sh(sandbox, 'sleep 1')
  await commands.sendStdin(first.pid, '\n')
  await gone(first.pid)
  await assert.rejects((await commands.connect(first.pid)).wait(), { exitCode: 4, stdout: 'unseen\n' })
})

test('every reader gets all the output', async () => {
  const first = await background('read; seq 200000', { stdin: true })
  const second = await (await Sandbox.connect(sandbox.sandboxId)).commands.connect(first.pid)
  await first.sendStdin('\n')
  const [a, b] = await Promise.all([first.wait(), second.wait()])
  assert.equal(a.stdout.length, 1_288_895)
  assert.ok(a.stdout === b.stdout)
})

test('commands that run at once keep their outputs apart', async () => {
  const numbers = Array.from({ length: 40 }, (_, i) => String(i))
  assert.deepEqual(await Promise.all(numbers.map((n) => sh(sandbox, `echo ${n}`))), numbers)
})

test('git commits, pushes, clones and pulls', async () => {
  const { git } = sandbox
  await git.configureUser('Test', 'test@example.com')
  await git.init('/tmp/origin', { bare: true, initialBranch: 'main' })
  await git.init('/tmp/work', { initialBranch: 'main' })
  await git.remoteAdd('/tmp/work', 'origin', '/tmp/origin')
  async function publish(text) {
    await sandbox.files.write('/tmp/work/a file', text)
    assert.equal((await git.status('/tmp/work')).isClean, false)
    await git.add('/tmp/work')
    await git.commit('/tmp/work', `it's ${text}`)
    await git.push('/tmp/work', { remote: 'origin', branch: 'main' })
  }
  await publish('first')
  await git.clone('/tmp/origin', { path: '/tmp/clone' })
  await publish('second')
  await git.pull('/tmp/clone')
  assert.equal(await sandbox.files.read('/tmp/clone/a file'), 'second')
  await git.createBranch('/tmp/clone', 'topic')
  assert.deepEqual(await git.branches('/tmp/clone'), { branches: ['main', 'topic'], currentBranch: 'topic' })
})
