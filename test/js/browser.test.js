import assert from 'node:assert/strict'
import { existsSync, readFileSync } from 'node:fs'
import { after, test } from 'node:test'
import { chromium } from 'playwright-core'
import { createSandbox, eventually, host } from './helpers.js'
import { ask, byHeaders, byHost, copyPackages, startServer } from './ports.js'

const executablePath = (await host('which', 'chromium')).trim()
const browser = await chromium.launch({ executablePath, args: ['--no-proxy-server'] })
after(() => browser.close())

async function openPage(url) {
  const page = await browser.newPage()
  page.setDefaultTimeout(180_000)
  await page.goto(url)
  return page
}

/** A package and all that it needs on this platform. */
function withDependencies(name) {
  const manifest = new URL(`../../node_modules/${name}/package.json`, import.meta.url)
  if (!existsSync(manifest) || name.endsWith('-musl')) return []
  const { dependencies, optionalDependencies } = JSON.parse(readFileSync(manifest))
  return [...new Set([name, ...Object.keys({ ...dependencies, ...optionalDependencies }).flatMap(withDependencies)])]
}

test("Vite's dev server hot-reloads after files.write, and again after a pause", async (t) => {
  const sandbox = await createSandbox(t, { lifecycle: { onTimeout: 'pause', autoResume: true } })
  const edit = (text) => sandbox.files.write('app/main.js', `document.body.textContent = '${text}'\nimport.meta.hot.accept()`)
  await copyPackages(sandbox, withDependencies('vite'))
  await sandbox.files.write('app/index.html', '<!doctype html><body><script type="module" src="/main.js"></script>')
  await edit('first')
  // With no options Vite listens on loopback only, and checks the Host header.
  const vite = await sandbox.commands.run('node node_modules/vite/bin/vite.js app', { background: true, timeoutMs: 0 })
  await eventually(async () => assert.equal((await ask(byHost(sandbox, 5173))).status, 200, vite.stderr))
  await vite.disconnect()

  const page = await openPage('about:blank')
  const connected = () => page.waitForEvent('console', (message) => message.text() === '[vite] connected.')
  async function assertHotReloads(text) {
    await page.evaluate('window.notReloaded = true')
    await edit(text)
    await page.getByText(text).waitFor()
    assert.equal(await page.evaluate('window.notReloaded'), true)
  }

  await Promise.all([connected(), page.goto(`http://${sandbox.getHost(5173)}`)])
  await page.getByText('first').waitFor()
  await assertHotReloads('second')

  // The page's own attempt to reconnect is what wakes the sandbox.
  await Promise.all([connected(), sandbox.pause()])
  await page.getByText('second').waitFor()
  await assertHotReloads('third')
  await page.close()
})

const sandbox = await createSandbox({ after })
await startServer(sandbox, '0.0.0.0:3000')

test('a page of another origin runs a command, and can read a refusal', async () => {
  const page = await openPage(`http://${sandbox.getHost(3000)}/page`)
  const call = (token, type) =>
    page.evaluate(
      async ([url, headers]) => {
        const message = JSON.stringify({ config: { program: 'echo', args: ['hi'] } })
        const body = new Blob([new Uint8Array([0, 0, 0, 0, message.length]), message])
        const reply = await fetch(`${url}/hutch.v1.ProcessService/Start`, { method: 'POST', headers, body })
        return `${await reply.text()} grpc-status: ${reply.headers.get('Grpc-Status')}`
      },
      [process.env.E2B_SANDBOX_URL, { ...byHeaders(sandbox, '49983'), 'X-Access-Token': token, 'Content-Type': type }],
    )
  for (const type of ['application/connect+json', 'application/grpc-web+json']) {
    assert.ok((await call(sandbox.envdAccessToken, type)).includes(btoa('hi\n')))
    assert.match(await call('wrong', type), /unauthenticated|grpc-status: 16/)
  }
})

test('a page of another origin calls the API with a key, and not the admin API', async () => {
  const page = await openPage(`http://${sandbox.getHost(3000)}/page`)
  const call = (method, path, key) =>
    page.evaluate(
      async ([url, options]) => {
        const reply = await fetch(url, options)
        return [reply.status, reply.headers.has('X-Total-Running')]
      },
      [process.env.E2B_API_URL + path, { method, headers: { 'X-API-KEY': key } }],
    )
  assert.deepEqual(await call('GET', '/v2/sandboxes', process.env.E2B_API_KEY), [200, true])
  assert.deepEqual(await call('DELETE', `/sandboxes/${sandbox.sandboxId}`, 'wrong'), [401, false])
  await assert.rejects(call('GET', '/admin/teams', ''), /Failed to fetch/)
})

test("a guest's page runs in its own origin, and never in Hutch's", async () => {
  const own = `http://${sandbox.getHost(3000)}`
  const page = await openPage(`${own}/page`)
  assert.equal(await page.title(), `ran in ${own}`)

  // No browser sends these headers when it navigates, but a proxy in front might.
  await page.setExtraHTTPHeaders(byHeaders(sandbox, '3000'))
  await page.goto(`${process.env.E2B_SANDBOX_URL}/page`)
  assert.equal(await page.title(), 'inert')
})
