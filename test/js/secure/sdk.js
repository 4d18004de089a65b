// What TLS or a proxy in front could break. test/tls_test.go runs it through each.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import https from 'node:https'
import { test } from 'node:test'
import { Volume } from 'e2b'
import { WebSocket } from 'ws'
import { api, createSandbox, sh } from '../helpers.js'
import { startServer } from '../ports.js'

// Guests' names have no entry in the hosts file.
const toLoopback = { lookup: (name, options, done) => done(null, [{ address: '127.0.0.1', family: 4 }]) }

test('over TLS', async (t) => {
  const sandbox = await createSandbox(t)
  const get = async (path) => (await once(https.get(`https://${sandbox.getHost(3000)}${path}`, toLoopback), 'response'))[0]

  await t.test('output arrives while its command waits for input', async () => {
    let prompted
    const prompt = new Promise((resolve) => (prompted = resolve))
    const command = await sandbox.commands.run('echo name; read name; echo hi $name', { background: true, stdin: true, onStdout: prompted })
    await prompt
    await sandbox.commands.sendStdin(command.pid, 'you\n')
    assert.equal((await command.wait()).stdout, 'name\nhi you\n')
  })

  await t.test('a large file goes in, and comes out by a signed URL', async () => {
    const content = randomBytes(8 << 20)
    await sandbox.files.write('large', new Blob([content]))
    const url = await sandbox.downloadUrl('large')
    assert.match(url, /^https:/)
    assert.ok(content.equals(Buffer.from(await (await fetch(url)).arrayBuffer())))
  })

  await t.test('a volume is reached', async (t) => {
    const volume = await Volume.create(`tls-${sandbox.sandboxId}`)
    t.after(() => Volume.destroy(volume.volumeId))
    await volume.writeFile('/note', 'kept')
    assert.equal(await volume.readFile('/note'), 'kept')
  })

  await t.test("a template's upload URL is the public one", async () => {
    const { templateID } = await (await api('POST', '/v3/templates', { name: `tls-${sandbox.sandboxId}` })).json()
    const { url } = await (await api('GET', `/templates/${templateID}/files/${'0'.repeat(64)}`)).json()
    assert.equal(new URL(url).origin, process.env.E2B_API_URL)
  })

  await t.test('a port serves pages, events and WebSockets by its name', async () => {
    await startServer(sandbox, '0.0.0.0:3000')
    const { headers } = JSON.parse(Buffer.concat(await (await get('/')).toArray()))
    assert.deepEqual([headers.host, headers['x-forwarded-proto']], [sandbox.getHost(3000), 'https'])

    const events = await get('/events')
    assert.equal(String(await once(events, 'data')), 'data: open\n\n')
    events.destroy()

    const socket = new WebSocket(`wss://${sandbox.getHost(3000)}`, toLoopback)
    await once(socket, 'open')
    socket.send('ping')
    assert.equal(String((await once(socket, 'message'))[0]), 'ping')
    socket.terminate()
  })

  await t.test('a pause breaks a stream, and the sandbox comes back', async () => {
    const broken = assert.rejects((await sandbox.commands.run('sleep 600', { background: true, timeoutMs: 0 })).wait())
    await sandbox.pause()
    await broken
    await sandbox.connect()
    assert.equal(await sh(sandbox, 'stat -c %s large'), String(8 << 20))
  })
})
