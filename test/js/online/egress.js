// TestEgress runs this against a server that can reach the test hosts.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { ALL_TRAFFIC, Secret } from 'e2b'
import { createSandbox, sh } from '../helpers.js'

test('a live sandbox gets a rule with a secret and a token', async (t) => {
  await Secret.create('from-sdk', 'hunter2')
  const sandbox = await createSandbox(t, {
    allowInternetAccess: false,
    iam: { tokens: { cloud: { audience: 'sts.test', tokenType: 'JWT-SVID' } } },
  })
  await assert.rejects(sh(sandbox, 'curl -sS https://web.test'), { exitCode: 6 })

  const transform = ({ iam }) => ({ headers: { 'X-Key': Secret.fill('from-sdk'), 'X-Token': iam.tokens.cloud } })
  await sandbox.updateNetwork({ allowOut: ['web.test'], denyOut: [ALL_TRAFFIC], rules: { 'web.test': [{ transform }] } })
  for (const client of [
    'curl -sS https://web.test',
    `python3 -c 'import urllib.request as r; print(r.urlopen("https://web.test").read().decode())'`,
    `node -e 'fetch("https://web.test").then((r) => r.text()).then(console.log)'`,
  ]) {
    const { Header } = JSON.parse(await sh(sandbox, client))
    assert.deepEqual(Header['X-Key'], ['hunter2'])
    assert.match(Header['X-Token'][0], /^ey[\w-]+\.[\w-]+\.[\w-]+$/)
  }
})
