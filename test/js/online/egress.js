// TestEgress runs this against a server that can reach the test hosts.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Sandbox as Interpreter } from '@e2b/code-interpreter'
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

const CELLS = [
  ['python', 'import requests; print(requests.get("https://web.test").text)'],
  ['python', 'import urllib.request; print(urllib.request.urlopen("https://web.test").read().decode())'],
  ['javascript', 'console.log(await (await fetch("https://web.test")).text())'],
]

for (const when of ['at create', 'once its kernels run']) {
  test(`the interpreter's cells follow a rule that is set ${when}`, async (t) => {
    const network = { rules: { 'web.test': [{ transform: { headers: { 'X-Key': 'from-rule' } } }] } }
    const sandbox = await Interpreter.create({ requestTimeoutMs: 300_000, ...(when === 'at create' && { network }) })
    t.after(() => sandbox.kill())
    if (when !== 'at create') {
      await sandbox.runCode('import requests')
      await sandbox.runCode('require("node:tls").createSecureContext(); 1', { language: 'javascript' })
      await sandbox.updateNetwork(network)
    }
    for (const [language, code] of CELLS) {
      const { error, logs } = await sandbox.runCode(code, { language })
      assert.equal(error, undefined, `${code}: ${error?.traceback}`)
      assert.deepEqual(JSON.parse(logs.stdout.join('')).Header['X-Key'], ['from-rule'])
    }
  })
}
