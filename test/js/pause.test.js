import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { describe, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { NotFoundError, Sandbox, TimeoutError } from 'e2b'
import { count, pids, startCounter } from './counter.js'
import { api, createSandbox, eventually, sh } from './helpers.js'

const bootId = (sandbox) => sh(sandbox, 'cat /proc/sys/kernel/random/boot_id')
const details = async (sandbox) => (await api('GET', `/sandboxes/${sandbox.sandboxId}`)).json()
const untilPaused = (sandbox) => eventually(async () => assert.equal((await sandbox.getInfo()).state, 'paused'))

async function pauseAndResume(sandbox, options) {
  assert.equal(await sandbox.pause(options), true)
  await sandbox.connect()
}

/** Starts a command whose standard input is open, and waits for its first output. */
async function startReady(sandbox, script) {
  let ready
  const spoke = new Promise((resolve) => (ready = resolve))
  const command = await sandbox.commands.run(script, { background: true, stdin: true, timeoutMs: 0, onStdout: ready })
  await spoke
  await command.disconnect()
  return command.pid
}

async function feed(sandbox, pid) {
  const command = await sandbox.commands.connect(pid)
  await sandbox.commands.sendStdin(pid, 'go\n')
  return (await command.wait()).stdout
}

describe('pause', { concurrency: 3 }, () => {
  test('twenty rounds of edit, delete, pause and connect keep every round', async (t) => {
    const sandbox = await createSandbox(t)
    const rounds = []
    await sandbox.files.write('doomed-0', '')
    for (let round = 1; round <= 20; round++) {
      await sh(sandbox, `echo ${round} >> edited; touch round-${round} doomed-${round}; rm doomed-${round - 1}`)
      await pauseAndResume(sandbox, { keepMemory: round % 5 !== 0 })
      rounds.push(round)
      assert.equal(await sandbox.files.read('edited'), `${rounds.join('\n')}\n`)
      const names = (await sandbox.files.list('.')).map((entry) => entry.name).filter((name) => !name.startsWith('.'))
      assert.deepEqual(names.sort(), ['edited', `doomed-${round}`, ...rounds.map((n) => `round-${n}`)].sort())
    }
  })

  test('a server goes on with its memory, is listed, and can be killed', async (t) => {
    const sandbox = await createSandbox(t)
    const pid = await startCounter(sandbox)
    const boot = await bootId(sandbox)
    await pauseAndResume(sandbox)
    assert.equal(await count(sandbox), 2)
    assert.equal(await bootId(sandbox), boot)
    assert.deepEqual(await pids(sandbox), [pid])
    assert.equal(await sandbox.commands.kill(pid), true)
    await eventually(async () => assert.deepEqual(await pids(sandbox), []))
  })

  test('a paused sandbox is described, has no deadline, and stays dead once killed', async (t) => {
    const metadata = { run: randomUUID() }
    const sandbox = await createSandbox(t, { metadata })
    const running = await details(sandbox)
    await sandbox.pause()
    assert.equal(await sandbox.pause(), false)
    assert.equal(await sandbox.isRunning(), false)
    await assert.rejects(sh(sandbox, 'true'), TimeoutError)
    await assert.rejects(sandbox.setTimeout(1000), NotFoundError)

    const paused = await details(sandbox)
    assert.deepEqual(paused, { ...running, state: 'paused', pauseMode: 'full', endAt: paused.endAt })
    const [listed] = await Sandbox.list({ query: { metadata } }).nextItems()
    assert.deepEqual([listed.state, listed.metadata, listed.templateId, listed.name], ['paused', metadata, running.templateID, 'base'])

    assert.equal(await Sandbox.kill(sandbox.sandboxId), true)
    await assert.rejects(sandbox.connect(), NotFoundError)
    await assert.rejects(sandbox.pause(), NotFoundError)
  })

  test('the deadline passes a paused sandbox by, and its clock is right on resume', async (t) => {
    const sandbox = await createSandbox(t, { lifecycle: { onTimeout: 'pause' } })
    await sandbox.setTimeout(2000)
    await sandbox.pause()
    await sleep(3000)
    const before = Date.now()
    await sandbox.connect()
    const clock = Number(await sh(sandbox, 'date +%s%3N'))
    assert.ok(clock >= before - 100 && clock <= Date.now() + 100, `${clock} is not between ${before} and now`)
  })

  for (const [how, pause, connect] of [
    ['a pause without memory', { keepMemory: false }, {}],
    ['a connect without memory', {}, { onResume: 'reboot' }],
  ]) {
    test(`${how} reboots on the same files`, async (t) => {
      const sandbox = await createSandbox(t, { envs: { KEPT: 'yes' } })
      await sh(sandbox, 'echo home > ~/f; echo tmp > /tmp/f; sudo rm /etc/debian_version')
      await startReady(sandbox, 'echo; cat')
      const boot = await bootId(sandbox)
      await sandbox.pause(pause)
      assert.equal((await details(sandbox)).pauseMode, pause.keepMemory === false ? 'filesystem' : 'full')
      await sandbox.connect(connect)
      assert.equal(await sh(sandbox, 'cat ~/f /tmp/f; ls /etc/debian_version; echo $KEPT'), 'home\ntmp\nyes')
      assert.notEqual(await bootId(sandbox), boot)
      assert.deepEqual(await pids(sandbox), [])
    })
  }

  test('a sandbox without its default account reboots, and root can repair it', async (t) => {
    const sandbox = await createSandbox(t)
    await sh(sandbox, "cp /etc/passwd /root; sed -i '/^user:/d' /etc/passwd", { user: 'root' })
    await pauseAndResume(sandbox, { keepMemory: false })
    await assert.rejects(sh(sandbox, 'true'), /user/)
    await sh(sandbox, 'cp /root/passwd /etc', { user: 'root' })
    assert.equal(await sh(sandbox, 'whoami'), 'user')
  })

  test('after a resume a process can be reattached to and fed', async (t) => {
    const sandbox = await createSandbox(t)
    const pid = await startReady(sandbox, "echo; read; head -c 8192 /dev/zero | tr '\\0' x; echo; echo after")
    await pauseAndResume(sandbox)
    assert.equal(await feed(sandbox, pid), `${'x'.repeat(8192)}\nafter\n`)
  })

  test('a file that is open and deleted goes on being written', async (t) => {
    const sandbox = await createSandbox(t)
    const pid = await startReady(sandbox, 'exec 3>f 4<f; rm f; echo one >&3; echo; read; echo two >&3; cat <&4')
    await pauseAndResume(sandbox)
    assert.equal(await feed(sandbox, pid), 'one\ntwo\n')
  })

  test('connections inside carry on, and one to the outside is reset', async (t) => {
    const sandbox = await createSandbox(t)
    const script = `
import socket
listener = socket.create_server(("", 8000))
near = socket.create_connection(("127.0.0.1", 8000))
far, _ = listener.accept()
print(flush=True)
outside, _ = listener.accept()
outside.recv(65536)
outside.sendall(b"HTTP/1.1 200 OK\\r\\n\\r\\nfirst")
input()
near.sendall(b"inside")
print(far.recv(10).decode())
try:
    print(outside.recv(1))
except ConnectionError:
    print("reset")
`
    const pid = await startReady(sandbox, `python -c '${script}'`)
    const headers = { 'E2b-Sandbox-Id': sandbox.sandboxId, 'E2b-Sandbox-Port': '8000' }
    const cut = assert.rejects((await fetch(process.env.E2B_SANDBOX_URL, { headers })).text())
    await pauseAndResume(sandbox)
    await cut
    assert.equal(await feed(sandbox, pid), 'inside\nreset\n')
  })

  for (const end of ['pause', 'kill']) {
    test(`streams and watches end with an error on ${end}`, async (t) => {
      const sandbox = await createSandbox(t)
      const command = await sandbox.commands.run('sleep 1000', { background: true, timeoutMs: 0 })
      let onExit
      const watchEnded = new Promise((resolve) => (onExit = resolve))
      await sandbox.files.watchDir('/tmp', () => {}, { timeoutMs: 0, onExit })
      await sandbox[end]()
      await assert.rejects(command.wait(), /killed or reached its end of life/)
      assert.ok((await watchEnded) instanceof TimeoutError)
    })
  }

  for (const keepMemory of [true, false]) {
    test(`an auto-pause with keepMemory: ${keepMemory} keeps every acknowledged write`, async (t) => {
      const sandbox = await createSandbox(t, { lifecycle: { onTimeout: { action: 'pause', keepMemory } } })
      const boot = await bootId(sandbox)
      const acknowledged = []
      async function writer(name) {
        for (let n = 0; n < 100_000; n++) {
          await sandbox.files.write(`written/${name}${n}`, `${name}${n}\n`)
          acknowledged.push(`${name}${n}`)
        }
      }
      const writers = Promise.all(['a', 'b'].map((name) => assert.rejects(writer(name))))
      await eventually(() => assert.ok(acknowledged.length > 0))
      await sandbox.setTimeout(1000)
      await writers
      await untilPaused(sandbox)

      await sandbox.connect()
      const found = new Set((await sh(sandbox, 'cat written/*')).split('\n'))
      assert.deepEqual(acknowledged.filter((line) => !found.has(line)), [])
      assert.equal((await bootId(sandbox)) === boot, keepMemory)
      assert.equal((await sandbox.getInfo()).lifecycle.onTimeout, 'pause')
    })
  }

  test('traffic wakes a sandbox that auto-resumes, but a wrong token and a read of its details do not', async (t) => {
    const sandbox = await createSandbox(t, { lifecycle: { onTimeout: 'pause', autoResume: true } })
    await startCounter(sandbox)
    await sandbox.setTimeout(1000)
    await untilPaused(sandbox)
    const request = (port, path, headers) =>
      fetch(process.env.E2B_SANDBOX_URL + path, { headers: { 'E2b-Sandbox-Id': sandbox.sandboxId, 'E2b-Sandbox-Port': port, ...headers } })
    assert.equal((await request('49983', '/files?path=/etc/hosts', { 'X-Access-Token': 'wrong' })).status, 403)
    assert.equal((await sandbox.getInfo()).state, 'paused')

    assert.deepEqual((await Promise.all([count(sandbox), count(sandbox), count(sandbox)])).sort(), [2, 3, 4])
    await sandbox.pause()
    assert.equal(await (await request('8000', '/')).text(), '5')

    await sandbox.pause({ keepMemory: false })
    assert.equal(await sandbox.isRunning(), false)
  })
})
