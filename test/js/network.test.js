// What needs no traffic. TestEgress covers what does.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ALL_TRAFFIC, Secret, SecretNotFoundError } from 'e2b'
import { api, createSandbox, host } from './helpers.js'

const rule = (headers) => [{ transform: { headers } }]

test('settings come back as given, but for the password, and an update replaces them', async (t) => {
  const ingress = { allowPublicTraffic: false, maskRequestHost: 'localhost:${PORT}', httpsPorts: [8443] }
  const egress = { allowOut: ['*.a.test', '203.0.113.7'], denyOut: [ALL_TRAFFIC], dnsServers: [] }
  const proxy = { address: 'proxy.test:1080', username: 'alice', tls: { serverName: 'b.test' } }
  const sandbox = await createSandbox(t, {
    network: { ...ingress, ...egress, rules: { 'API.a.test': rule({ A: 'b' }) }, egressProxy: { ...proxy, password: 'hidden' } },
  })
  const network = async () => JSON.parse(JSON.stringify((await sandbox.getInfo()).network))
  assert.ok(sandbox.trafficAccessToken)
  assert.deepEqual(await network(), { ...ingress, ...egress, rules: { 'api.a.test': rule({ A: 'b' }) }, egressProxy: proxy })

  await sandbox.updateNetwork({ denyOut: ['203.0.113.0/24'] })
  await assert.rejects(sandbox.updateNetwork({ denyOut: ['a.test'] }), /denyOut takes addresses/)
  assert.deepEqual(await network(), { ...ingress, denyOut: ['203.0.113.0/24'] })
})

test('bad settings are refused with their cause', async () => {
  const many = (count, value) => Object.fromEntries(Array.from({ length: count }, (_, i) => [`n${i}.test`, value]))
  const headers = (set) => ({ rules: { 'a.test': rule(set) } })
  const token = { audience: 'a', tokenType: 'JWT-SVID' }
  for (const [cause, network, iam] of [
    [/restricts nothing/, { allowOut: ['a.test'] }],
    [/"10.0.0.0\/33" is none/, { allowOut: ['10.0.0.0/33'] }],
    [/"https:\/\/a.test" is none/, { allowOut: ['https://a.test'], denyOut: [ALL_TRAFFIC] }],
    [/at most 10000 entries/, { denyOut: Array(10001).fill('203.0.113.1') }],
    [/dnsServers takes IPv4/, { dnsServers: ['::1'] }],
    [/unknown field network.allow/, { allow: [] }],
    [/maskRequestHost/, { maskRequestHost: 'bücher.test' }],
    [/maskRequestHost/, { maskRequestHost: 'a.test/path' }],
    [/httpsPorts/, { httpsPorts: [49983] }],
    [/not "\*"/, { rules: { '*': [] } }],
    [/a.test twice/, { rules: { 'a.test': [], 'A.test': [] } }],
    [/only one rule/, { rules: { 'a.test': [{}, {}] } }],
    [/at most 10 domains/, { rules: many(11, []) }],
    [/at most 20 headers/, headers(many(21, 'a'))],
    [/not a header name/, headers({ 'a b': 'c' })],
    [/cannot set Host/, headers({ host: 'b.test' })],
    [/sets A twice/, headers({ a: '1', A: '2' })],
    [/no control characters/, headers({ A: 'b\r\nC: d' })],
    [/at most 2048/, headers({ A: 'b'.repeat(2049) })],
    [/a placeholder must be/, headers({ A: '${e2b.secret.key}' })],
    [/identity token "absent"/, headers({ A: '${e2b.identity.tokens.absent}' })],
    [/and a port/, { egressProxy: { address: 'proxy.test' } }],
    [/loopback/, { egressProxy: { address: '127.0.0.1:1080' } }],
    [/needs a username/, { egressProxy: { address: 'proxy.test:1', password: 'a' } }],
    [/not enabled/, { egressProxy: { address: 'proxy.test:1', tls: { enabled: false, serverName: 'a' } } }],
    [/no PEM/, { egressProxy: { address: 'proxy.test:1', tls: { enabled: true, caCert: 'a' } } }],
    [/at most 5 identity/, null, { tokens: many(6, token) }],
    [/must be JWT-SVID/, null, { tokens: { a: { ...token, tokenType: 'X509' } } }],
    [/audience/, null, { tokens: { a: { ...token, audience: '' } } }],
  ]) {
    const response = await api('POST', '/v2/sandboxes', { templateID: 'base', network, iam })
    assert.equal(response.status, 400, String(cause))
    assert.match((await response.json()).message, cause)
  }
})

test('secrets belong to their team, and no reply holds a value', async () => {
  await host('hutch', 'teams', 'create', 'keeps-secrets')
  const own = { apiKey: (await host('hutch', 'keys', 'create', 'keeps-secrets')).match(/e2b_\w+/)[0] }
  const created = await Secret.create('Team/Clé', 'value-1', { ...own, metadata: { a: 'b' } })
  assert.match(created.secretId, /^sec_/)
  assert.deepEqual([created.name, created.version, created.metadata], ['team/clé', 1, { a: 'b' }])
  await assert.rejects(Secret.create('team/CLÉ', 'again', own), /exists already/)
  await assert.rejects(Secret.create('sec_a', 'a', own), /cannot start with sec_/)
  await assert.rejects(Secret.create('big', 'a'.repeat(32769), own), /1 to 32768 bytes/)

  const updated = await Secret.update('TEAM/clé', 'value-2', own)
  assert.deepEqual([updated.version, updated.metadata], [2, { a: 'b' }])
  assert.deepEqual((await Secret.update(created.secretId, 'value-3', { ...own, metadata: {} })).metadata, {})
  assert.doesNotMatch(await (await api('GET', '/secrets', undefined, { 'X-API-Key': own.apiKey })).text(), /value-/)

  assert.equal(await Secret.exists(created.secretId), false)
  assert.equal(await Secret.destroy(created.secretId), false)
  await assert.rejects(Secret.update(created.secretId, 'theirs'), SecretNotFoundError)

  await Secret.create('second', 'a', own)
  const names = []
  for (const pages = Secret.list({ ...own, limit: 1 }); pages.hasNext; ) names.push((await pages.nextItems()).map((s) => s.name))
  assert.deepEqual(names, [['second'], ['team/clé']])
  assert.equal(await Secret.destroy('team/clé', own), true)
  assert.equal(await Secret.exists(created.secretId, own), false)
})
