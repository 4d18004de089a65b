import assert from 'node:assert/strict'
import { createHash, randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { PassThrough, Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { after, test } from 'node:test'
import WebSocket from 'ws'
import { createSandbox, host, sh } from './helpers.js'
import { ask, byHeaders, byHost, open, startServer } from './ports.js'

const [wildcard, loopback, loopback6, wildcard6, secure, secureLoopback, closed] = [3000, 3001, 3002, 3003, 3004, 3005, 3999]

const sandbox = await createSandbox({ after }, { network: { httpsPorts: [secure, secureLoopback] } })
await sh(sandbox, 'openssl req -x509 -newkey ed25519 -nodes -subj /CN=nobody -keyout key.pem -out cert.pem')
await startServer(
  sandbox,
  ...[`0.0.0.0:${wildcard}`, `127.0.0.1:${loopback}`, `::1:${loopback6}`, `:::${wildcard6}`],
  ...[`https:0.0.0.0:${secure}`, `https:127.0.0.1:${secureLoopback}`],
)

async function openSocket(headers) {
  const socket = new WebSocket(process.env.E2B_SANDBOX_URL.replace('http', 'ws'), { headers })
  await once(socket, 'open')
  return socket
}

async function assertEchoes(socket, message = randomBytes(100)) {
  socket.send(message)
  assert.ok((await once(socket, 'message'))[0].equals(message))
}

function assertRefusal(reply, box, code, message, more) {
  assert.deepEqual([reply.status, reply.json()], [code, { sandboxId: box.sandboxId, message, code, ...more }])
}

for (const [name, port] of Object.entries({ wildcard, loopback, loopback6, wildcard6, secure, secureLoopback })) {
  test(`a ${name} server takes requests and WebSockets, by host name and by headers`, async () => {
    for (const address of [byHost(sandbox, port), byHeaders(sandbox, port)]) {
      assert.equal((await ask(address)).json().tls ?? false, name.startsWith('secure'))
      const socket = await openSocket(address)
      await assertEchoes(socket)
      await assertEchoes(socket, randomBytes(1 << 20))
      socket.close()
      await once(socket, 'close')
    }
  })
}

test('curl opens getHost() with no DNS set-up', async () => {
  assert.equal(await host('curl', '--fail', '--silent', '--noproxy', '*', `http://${sandbox.getHost(wildcard)}/hello`), 'hello')
})

test("requests and replies pass unchanged, on the API's own paths too", async () => {
  for (const url of ['/health', '/sandboxes', '/files?path=a&signature=v1_x', '/a%2Fb/../c//d?x=%zz;y=1&&z']) {
    const headers = { ...byHost(sandbox, wildcard), Authorization: 'Bearer mine', 'X-Access-Token': 'mine' }
    const reply = await ask(headers, url, { method: 'PATCH' })
    const seen = reply.json()
    assert.deepEqual([seen.method, seen.url, seen.headers.host], ['PATCH', url, sandbox.getHost(wildcard)])
    assert.deepEqual([seen.headers.authorization, seen.headers['x-access-token']], ['Bearer mine', 'mine'])
    assert.deepEqual([seen.headers['user-agent'], seen.headers['accept-encoding']], [undefined, undefined])
    assert.deepEqual([reply.headers['set-cookie'], reply.headers['content-type']], [['a=1', 'b=2'], undefined])
  }
})

test("a preflight is the guest's to answer", async () => {
  const headers = { ...byHost(sandbox, wildcard), Origin: 'http://localhost', 'Access-Control-Request-Method': 'PUT' }
  const reply = await ask(headers, '/', { method: 'OPTIONS' })
  assert.deepEqual([reply.json().method, reply.headers['access-control-allow-origin']], ['OPTIONS', undefined])
})

for (const [name, port] of Object.entries({ wildcard, loopback })) {
  const address = byHost(sandbox, port)

  test(`${name}: each server-sent event arrives before the next is sent`, async () => {
    const events = (await open(address, '/events')).setEncoding('utf8')[Symbol.asyncIterator]()
    assert.equal((await events.next()).value, 'data: open\n\n')
    for (const text of ['one', 'two']) {
      await ask(address, `/publish?text=${text}`)
      assert.equal((await events.next()).value, `data: ${text}\n\n`)
    }
    await events.return()
  })

  test(`${name}: large bodies pass whole, with a length or in chunks`, async () => {
    const body = Buffer.alloc(24 << 20, randomBytes(65_521))
    const digest = createHash('sha256').update(body).digest('hex')
    assert.equal((await ask({ ...address, Expect: '100-continue' }, '/sha256', { body })).text, digest)
    assert.ok((await buffer(await open(address, '/echo', { body: Readable.from([body]) }))).equals(body))
  })

  test(`${name}: a reply can begin before the request ends`, async () => {
    const body = new PassThrough()
    body.write('first')
    const reply = await open(address, '/echo', { body })
    assert.equal(String((await once(reply, 'data'))[0]), 'first')
    body.end()
    await once(reply, 'end')
  })

  test(`${name}: a reply that was cut never looks whole`, async () => {
    await assert.rejects(ask(address, '/cut'), { code: 'ECONNRESET' })
  })
}

test('a dev server on loopback is reachable again as soon as it has restarted', async () => {
  for (const address of ['127.0.0.1', '::1', '127.0.0.1']) {
    const server = await startServer(sandbox, `${address}:4000`)
    const seen = (await ask(byHost(sandbox, 4000), '/', { body: 'not safe to repeat' })).json()
    assert.deepEqual([seen.address, seen.pid], [address, server.pid])
    const socket = await openSocket(byHost(sandbox, 4000))
    await assertEchoes(socket)
    await Promise.all([once(socket, 'close'), server.kill()])
  }
})

test("errors are E2B's, and a page for a person", async () => {
  assertRefusal(await ask(byHost(sandbox, closed)), sandbox, 502, 'The sandbox is running but port is not open', { port: closed })
  const unknown = { sandboxId: 'i'.padEnd(sandbox.sandboxId.length, '0') }
  assertRefusal(await ask(byHeaders(unknown, wildcard)), unknown, 502, 'The sandbox was not found')
  await assert.rejects(openSocket(byHeaders(unknown, wildcard)), /502/)

  const page = await ask({ ...byHost(sandbox, wildcard), Accept: 'text/html' }, '/garbage')
  assert.deepEqual([page.status, page.headers['content-type']], [502, 'text/html; charset=utf-8'])
  assert.match(page.text, /no valid reply/)
  assert.doesNotMatch(page.text, /<script/)

  const bad = [{ 'E2b-Sandbox-Id': sandbox.sandboxId }, { 'E2b-Sandbox-Port': 80 }, byHost(sandbox, 0), byHeaders(sandbox, 65536)]
  for (const headers of bad) assert.equal((await ask(headers)).status, 400)
})

test("the agent's own port is not proxied", async () => {
  const headers = { ...byHost(sandbox, 49983), 'Content-Type': 'application/json' }
  assert.equal((await ask(headers, '/hutch.v1.ProcessService/ListProcesses', { body: '{}' })).status, 401)
  headers['X-Access-Token'] = sandbox.envdAccessToken
  assert.equal((await ask(headers, '/hutch.v1.ProcessService/ListProcesses', { body: '{}' })).status, 200)
  assert.equal((await ask(headers, '/hutch.guest.v1.GuestService/Ping', { body: '{}' })).status, 404)
})

test("a guest's reply under Hutch's own name cannot be a page", async () => {
  const { headers } = await ask(byHeaders(sandbox, wildcard), '/page')
  assert.deepEqual([headers['content-security-policy'], headers['x-content-type-options']], ['sandbox', 'nosniff'])
  assert.equal((await ask(byHost(sandbox, wildcard), '/page')).headers['content-security-policy'], undefined)
})

test('private ports need the traffic token, which alone wakes the sandbox and never reaches it', async (t) => {
  const network = { allowPublicTraffic: false, maskRequestHost: 'localhost:${PORT}' }
  const box = await createSandbox(t, { network, lifecycle: { onTimeout: 'pause', autoResume: true } })
  const server = await startServer(box, '127.0.0.1:3000')
  // The SDK asks after the sandbox's health when a stream breaks, and that would wake it.
  await server.disconnect()
  const withToken = (token) => ({ ...byHost(box, 3000), 'E2B-Traffic-Access-Token': token })
  async function assertShut() {
    for (const headers of [byHost(box, 3000), withToken('wrong'), withToken(box.envdAccessToken)]) {
      assert.equal((await ask(headers)).status, 403)
    }
    await assert.rejects(openSocket(byHost(box, 3000)), /403/)
  }

  await assertShut()
  const { headers } = (await ask({ ...withToken(box.trafficAccessToken), 'X-Access-Token': box.envdAccessToken })).json()
  assert.deepEqual([headers.host, headers['x-forwarded-host']], ['localhost:3000', box.getHost(3000)])
  assert.deepEqual([headers['e2b-traffic-access-token'], headers['x-access-token']], [undefined, undefined])

  await box.pause()
  await assertShut()
  assert.equal((await box.getInfo()).state, 'paused')
  const replies = await Promise.all(Array.from({ length: 5 }, () => ask(withToken(box.trafficAccessToken), '/', { body: 'x' })))
  assert.deepEqual(replies.map((reply) => reply.json().pid), Array(5).fill(server.pid))

  await box.pause()
  await assertEchoes(await openSocket(withToken(box.trafficAccessToken)))
})

test('a pause or a kill cuts open connections, and the sandbox is then not found', async (t) => {
  const box = await createSandbox(t)
  await startServer(box, '0.0.0.0:3000', '127.0.0.1:3001')
  for (const end of ['pause', 'kill']) {
    await box.connect()
    const cuts = []
    for (const port of [3000, 3001]) {
      cuts.push(once(await openSocket(byHost(box, port)), 'close'))
      cuts.push(assert.rejects(buffer(await open(byHost(box, port), '/events')), { code: 'ECONNRESET' }))
    }
    await Promise.all([box[end](), ...cuts])
    assertRefusal(await ask(byHost(box, 3000)), box, 502, 'The sandbox was not found')
  }
})
