import assert from 'node:assert/strict'
import { readFile } from 'node:fs/promises'
import { after, test } from 'node:test'
import { Sandbox, Template } from 'e2b'
import { answer, follow, openDashboard, origin, press, see, signIn, submitKey, visit } from './dashboard.js'
import { api, createSandbox, eventually, host, sh } from './helpers.js'

const hostile = `<img src=x onerror="window.ran=1">'&amp;%2F#?`
const assertInert = async (page) => assert.deepEqual(await page.evaluate(() => [window.ran, document.querySelector('img[src=x]')]), [undefined, null])

const metadata = { suite: 'dashboard', [hostile]: hostile, odd: 'a&b=%20+' }
const sandbox = await createSandbox({ after }, { metadata, allowInternetAccess: false, lifecycle: { onTimeout: 'pause', autoResume: true } })
const id = sandbox.sandboxId
const { endAt } = await sandbox.getInfo()
const page = await signIn(await openDashboard({ after }))

async function upload(name, buffer) {
  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), press(page, 'Upload')])
  await chooser.setFiles({ name, mimeType: 'text/html', buffer })
}

async function runInTerminal(command, output) {
  await page.locator('.screen').click()
  await page.keyboard.insertText(command)
  await page.keyboard.press('Enter')
  await see(page.locator('.screen'), output)
}

test('the list is filtered by metadata, text and state', async () => {
  const row = page.getByRole('row').filter({ hasText: id })
  for (const search of ['odd=a&b=%20+', `suite=dashboard ${id.slice(3, 9)}`]) {
    await page.getByLabel('Search').fill('suite=nothing')
    await see(page, 'No sandbox matches')
    await page.getByLabel('Search').fill(search)
    await see(row, hostile)
  }
  await press(page, 'Paused')
  await see(page, 'No sandbox matches')
  await press(page, 'Running')
  await follow(row, id)
  await see(page.locator('.chart.memory strong'), /\d MiB/)
  await follow(page, 'Details')
  await see(page, hostile)
  await assertInert(page)
})

test("a new sandbox's charts span the minute before its one sample", async (t) => {
  const fresh = await signIn(await openDashboard(t, { timezoneId: 'UTC' }))
  const sample = { timestampUnix: Date.parse('2027-01-02T10:20:45Z') / 1000, cpuUsedPct: 1, memUsed: 1, diskUsed: 1 }
  await fresh.route('**/sandboxes/*/metrics?start=*', (route) => route.fulfill({ json: route.request().url().endsWith('=0') ? [sample] : [] }))
  await fresh.evaluate(() => {
    window.labels = []
    window.CanvasRenderingContext2D.prototype.fillText = (label) => window.labels.push(label)
  })
  await visit(fresh, `sandboxes/${id}`)
  await fresh.waitForFunction(() => window.labels.includes('10:20:30'))
})

test('processes are listed, children included, and can be killed', async () => {
  const command = await sandbox.commands.run('(exec -a "$NAME" sleep 999) & wait', { background: true, timeoutMs: 0, envs: { NAME: hostile } })
  await follow(page, 'Processes')
  await see(page, `${hostile} 999`)
  await press(page.getByRole('row').filter({ hasText: '& wait' }), 'Kill process')
  await answer(page, 'Kill')
  await assert.rejects(command.wait())
  await assertInert(page)
})

test('files are browsed, shown as text, downloaded and uploaded', async () => {
  const markup = '<svg xmlns="http://www.w3.org/2000/svg" onload="window.ran=1"/>'
  await sandbox.files.write(`${hostile}/a\u202egnp.svg`, markup)
  await follow(page, 'Files')
  await follow(page, hostile)
  await follow(page, 'a\ufffdgnp.svg')
  assert.equal(await page.locator('pre').textContent(), markup)
  const [saved] = await Promise.all([page.waitForEvent('download'), press(page, 'Download')])
  assert.equal(await readFile(await saved.path(), 'utf8'), markup)

  await follow(page.getByLabel('Path'), hostile)
  await upload('é.png', Buffer.from('first'))
  await see(page, 'é.png')
  const picture = await page.screenshot({ clip: { x: 0, y: 0, width: 7, height: 7 } })
  await upload('é.png', picture)
  await see(page, 'Replace 1 file?')
  assert.equal(await sandbox.files.read(`${hostile}/é.png`), 'first')
  await answer(page, 'Replace')
  await follow(page, 'é.png')
  await page.waitForFunction(() => document.querySelector('.picture img')?.naturalWidth === 7)

  await visit(page, `sandboxes/${id}/files?path=/missing`)
  await see(page.getByRole('alert'), '/missing')
  await assertInert(page)
})

test('refused connections and the log are shown', async () => {
  await sh(sandbox, 'getent hosts blocked.example; true')
  await follow(page, 'Refused connections')
  await see(page, 'lookup of blocked.example')
  await follow(page, 'Log')
  await see(page.getByRole('log'), 'refused lookup of blocked.example')
  await page.getByLabel('Search the log').fill('no such words')
  await see(page, 'No lines to show')
})

test("a sandbox's page can neither read the credential nor act with it", async (t) => {
  const server = `require('http').createServer((_, reply) => {
    reply.writeHead(200, { 'Content-Type': 'text/html', 'Cache-Control': 'max-age=600', ETag: '*', 'Access-Control-Allow-Origin': '*' })
    reply.end('window.ran = 1')
  }).listen(3000)`
  await (await sandbox.commands.run('node -e "$SERVER"', { background: true, timeoutMs: 0, envs: { SERVER: server } })).disconnect()
  const mine = await openDashboard(t)
  await mine.getByLabel('Stay signed in').check()
  await signIn(mine)
  await visit(mine, `sandboxes/${id}/ports`)
  const [guest] = await Promise.all([mine.context().waitForEvent('page'), follow(mine, `http://${sandbox.getHost(3000)}`)])
  await see(guest, 'window.ran = 1')

  const got = await guest.evaluate(async ([origin, id]) => {
    await fetch(`${origin}/sandboxes/${id}/pause`, { method: 'POST', mode: 'no-cors', credentials: 'include' })
    const frame = Object.assign(document.createElement('iframe'), { src: `${origin}/dashboard/` })
    await new Promise((resolve) => (document.body.appendChild(frame).onload = resolve))
    const headers = { 'E2b-Sandbox-Id': id, 'E2b-Sandbox-Port': '3000' }
    const planted = await fetch(`${origin}/dashboard/main.js`, { headers })
    return [window.opener, document.cookie, localStorage.length, sessionStorage.length, await planted.text(), planted.headers.get('Cache-Control')]
  }, [origin, id])
  assert.deepEqual(got, [null, '', 0, 0, 'window.ran = 1', 'no-store'])
  assert.equal(await guest.frames()[1].locator('.app').count(), 0)
  assert.equal((await sandbox.getInfo()).state, 'running')
  assert.deepEqual(await mine.context().cookies(), [])

  // It can send the user to any place of the dashboard, which starts nothing.
  await visit(guest, `sandboxes/${id}/terminal`)
  await see(guest, 'Open a terminal')
  await assertInert(guest)
})

test('the terminal outlives a pause, and looking neither extends nor wakes', async () => {
  await follow(page, 'Terminal')
  await press(page, 'New shell')
  await see(page, 'Connected to process')
  await sandbox.files.write('said', `\x1b[38;2;1;200;3m${hostile}\x1b[0m\x1b]0;title\x07\n`)
  await runInTerminal('kept=$((6 * 7)); seq 30000; cat said', hostile)
  await assertInert(page)
  await page.setViewportSize({ width: 1000, height: 800 })
  await eventually(async () => assert.ok(Number(await sh(sandbox, 'stty -F /dev/pts/0 size | cut -d" " -f2')) < 105))
  assert.deepEqual((await sandbox.getInfo()).endAt, endAt)

  // The page is not told of this pause, so its shell tries to attach again.
  const stale = await (await api('GET', `/sandboxes/${id}`)).json()
  await page.route(`${origin}/sandboxes/${id}`, (route) => route.fulfill({ json: stale }))
  const [attempt] = await Promise.all([page.waitForResponse(/Attach$/), sandbox.pause()])
  assert.equal(attempt.status(), 502)
  await page.unrouteAll()
  await see(page, 'This sandbox is paused')
  assert.equal((await sandbox.getInfo()).state, 'paused')

  await press(page, 'Resume')
  await answer(page, 'Resume')
  await see(page, 'Connected to process')
  await runInTerminal('echo kept $kept', 'kept 42')
  await follow(page.locator('aside'), 'Sandboxes')
  await eventually(async () => assert.equal((await sandbox.commands.list()).filter(({ cmd }) => cmd === 'sh').length, 0))
})

test('snapshot, fork, pause and kill', async () => {
  await visit(page, `sandboxes/${id}/details`)
  await press(page, 'Snapshot')
  await answer(page, 'Take snapshot', { Name: 'from-dashboard' })
  await press(page, 'Fork')
  await answer(page, 'Fork')
  const fork = page.url().split('/').at(-1)
  assert.notEqual(fork, id)
  await page.getByRole('heading', { name: fork }).waitFor()
  await follow(page, 'Terminal')
  await press(page, 'New root shell')
  await see(page.locator('.screen'), 'root@')
  await press(page, 'Pause')
  await see(page, 'This sandbox is paused')
  await page.waitForResponse(`${origin}/sandboxes/${fork}`)
  const { state, lifecycle } = await Sandbox.getInfo(fork)
  assert.deepEqual([state, lifecycle.autoResume], ['paused', true])
  await press(page, 'Kill')
  await answer(page, 'Kill')
  await assert.rejects(Sandbox.getInfo(fork))
  await visit(page, `sandboxes/${fork}`)
  await see(page, 'no such sandbox')

  await follow(page, 'Snapshots')
  const row = page.getByRole('row').filter({ hasText: 'from-dashboard' })
  await press(row, 'New sandbox')
  await answer(page, 'Create')
  await follow(page, 'Files')
  await see(page, hostile)
  await press(page, 'Kill')
  await answer(page, 'Kill')
  await follow(page, 'Snapshots')
  await press(row, 'Delete')
  await answer(page, 'Delete')
  await row.waitFor({ state: 'detached' })
})

test("a failed build's log and reason are shown", async () => {
  const recipe = Template().fromBaseImage().runCmd(`seq 250; echo ${btoa(`${hostile}\x1b[31m red`)} | base64 -d; exit 3`)
  await assert.rejects(Template.build(recipe, 'dashboard-failure'))
  await follow(page, 'Templates')
  await follow(page, 'dashboard-failure')
  await see(page.getByRole('log'), hostile)
  await see(page.getByRole('alert'), 'Step 1 failed')
  await see(page.getByRole('alert'), `${hostile} red`)
  await assertInert(page)
  await press(page, 'Delete')
  await answer(page, 'Delete')
})

test('a volume is made, filled and deleted', async () => {
  await follow(page, 'Volumes')
  await press(page, 'New volume')
  await page.getByLabel('Name').fill(hostile)
  await press(page, 'Create')
  await page.getByRole('alert').waitFor()
  await answer(page, 'Create', { Name: 'dashboard' })
  await follow(page, 'dashboard')
  await upload(hostile, Buffer.from(hostile))
  await follow(page, hostile)
  assert.equal(await page.locator('pre').textContent(), hostile)
  await assertInert(page)
  await follow(page.locator('aside'), 'Volumes')
  await press(page.getByRole('row').filter({ hasText: 'dashboard' }), 'Delete')
  await answer(page, 'Delete')
})

test('the admin token sees every team, keys and nodes; a key sees its own team until it is revoked', async (t) => {
  await host('hutch', 'teams', 'create', 'dashboard')
  const admin = await signIn(await openDashboard(t), (await host('hutch', 'keys', 'admin')).trim())
  await admin.getByLabel('Search').fill('suite=dashboard')
  await see(admin, id)
  await follow(admin, 'Nodes')
  await see(admin, 'free of')
  await Promise.all([admin.waitForEvent('load'), admin.getByLabel('Team').selectOption('dashboard')])
  await see(admin, 'No sandboxes yet')
  await follow(admin, 'Keys')
  await press(admin, 'New key')
  await answer(admin, 'Create', { 'What it is for': hostile })
  const key = await admin.getByLabel('API key').inputValue()
  await press(admin, 'Close')

  const member = await openDashboard(t)
  await submitKey(member, `${key}0`)
  await see(member.getByRole('alert'), 'neither an API key')
  await signIn(member, ` ${key} `)
  await see(member, 'No sandboxes yet')
  assert.equal(await member.getByRole('link', { name: /Keys|Nodes/ }).count(), 0)
  assert.equal((await api('GET', `/sandboxes/${id}`, undefined, { 'X-API-Key': key, 'Hutch-Team': 'default' })).status, 404)

  await press(admin.getByRole('row').filter({ hasText: hostile }), 'Revoke')
  await answer(admin, 'Revoke')
  await assertInert(admin)
  await see(member, 'API key or admin token')
  assert.equal(await member.evaluate(() => sessionStorage.length + localStorage.length), 0)
})
