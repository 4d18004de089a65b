// Opens the dashboard in headless Chromium.
import assert from 'node:assert/strict'
import { after } from 'node:test'
import { chromium } from 'playwright-core'
import { host } from './helpers.js'

// Under this name, the pages of sandboxes are as close to it as they can be.
export const origin = `http://${process.env.E2B_DOMAIN}`

const executablePath = (await host('which', 'chromium')).trim()
export const browser = await chromium.launch({ executablePath, args: ['--no-proxy-server'] })
after(() => browser.close())

/** Opens the login. The test fails if the page throws, breaks its policy or calls another origin. */
export async function openDashboard(t, options) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options })
  context.setDefaultTimeout(60_000)
  const page = await context.newPage()
  const faults = []
  page.on('pageerror', (error) => faults.push(error.stack))
  page.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()))
  page.on('request', (request) => new URL(request.url()).origin === origin || faults.push(request.url()))
  t.after(async () => {
    await context.close()
    assert.deepEqual(faults, [])
  })
  await page.goto(origin)
  return page
}

export async function submitKey(page, key) {
  await page.getByLabel('API key or admin token').fill(key)
  await press(page, 'Sign in')
}

export async function signIn(page, key = process.env.E2B_API_KEY) {
  await submitKey(page, key)
  await page.getByRole('heading', { name: 'Sandboxes' }).waitFor()
  return page
}

export const visit = (page, place) => page.goto(`${origin}/dashboard/#/${place}`)
export const press = (within, name) => within.getByRole('button', { name, exact: true }).click()
export const follow = (within, name) => within.getByRole('link', { name, exact: true }).click()
export const see = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor()

/** Fills in the open dialog, presses its button and waits for it to close. */
export async function answer(page, verb, fields = {}) {
  const dialog = page.getByRole('dialog').filter({ has: page.getByRole('button', { name: verb, exact: true }) })
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label).fill(value)
  await press(dialog, verb)
  await dialog.waitFor({ state: 'detached' })
}
