// Every file that uses an SDK imports this one, which refuses to go on unless
// the SDK would talk to a server on this machine.
import { execFile } from 'node:child_process'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { Sandbox } from 'e2b'

for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL', 'E2B_VOLUME_API_URL', 'E2B_DOMAIN']) {
  if (!/^(https?:\/\/)?(127\.0\.0\.1|(hutch\.)?localhost|\[::1\])(:\d+)?$/.test(process.env[name] ?? '')) {
    throw new Error(`${name} must point at loopback: run this through make e2e`)
  }
}

/** Creates a sandbox that is killed when the test ends. `sdk` is another Sandbox class. */
export async function createSandbox(t, { sdk = Sandbox, template, ...options } = {}) {
  options = { timeoutMs: 600_000, ...options }
  const sandbox = await (template ? sdk.create(template, options) : sdk.create(options))
  t.after(() => sandbox.kill())
  return sandbox
}

/** Runs a command that must succeed, and returns its standard output, trimmed. */
export async function sh(sandbox, command, options) {
  return (await sandbox.commands.run(command, options)).stdout.trim()
}

/** Calls `check` until it stops throwing, and returns what it returned. */
export async function eventually(check, limitMs = 120_000) {
  const deadline = Date.now() + limitMs
  for (let pause = 10; ; pause = Math.min(2 * pause, 250)) {
    try {
      return await check()
    } catch (error) {
      if (Date.now() > deadline) throw error
      await sleep(pause)
    }
  }
}

/** Sends a request with the API key, and returns the Response. A body that is no string goes as JSON. */
export function api(method, path, body, headers) {
  return fetch(process.env.E2B_API_URL + path, {
    method,
    body: typeof body === 'string' ? body : JSON.stringify(body),
    headers: { 'X-API-Key': process.env.E2B_API_KEY, 'Content-Type': 'application/json', ...headers },
  })
}

/** Runs a program of the host, such as `hutch` or `e2b`, and returns its standard output. */
export async function host(program, ...args) {
  const running = promisify(execFile)(program, args)
  running.child.stdin.end()
  return (await running).stdout
}
