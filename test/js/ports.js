import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import http from 'node:http'
import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { sh } from './helpers.js'

export const serverScript = fileURLToPath(new URL('guest/server.cjs', import.meta.url))
const modules = fileURLToPath(new URL('../../node_modules/', import.meta.url))

/** Copies packages of the repository to the sandbox's ~/node_modules, since tests have no registry. */
export async function copyPackages(sandbox, names) {
  const { stdout } = await promisify(execFile)('tar', ['-c', '-C', modules, ...names], { encoding: 'buffer', maxBuffer: 1 << 30 })
  await sandbox.files.write('/tmp/packages.tar', new Blob([stdout]))
  await sh(sandbox, 'mkdir -p node_modules && tar -xf /tmp/packages.tar -C node_modules && rm /tmp/packages.tar', { timeoutMs: 0 })
}

/** Starts guest/server.cjs, and returns its handle once it listens on every address. */
export async function startServer(sandbox, ...addresses) {
  await Promise.all([sandbox.files.write('server.cjs', await readFile(serverScript, 'utf8')), copyPackages(sandbox, ['ws'])])
  let handle
  await new Promise((resolve, reject) => {
    let printed = ''
    handle = sandbox.commands.run(`node server.cjs ${addresses.join(' ')}`, {
      background: true,
      timeoutMs: 0,
      onStdout: (text) => (printed += text).split('\n').length > addresses.length && resolve(),
    })
    handle.then((started) => started.wait()).catch(reject)
  })
  return handle
}

/** The headers that address a port as a browser does. Node does not resolve *.localhost. */
export const byHost = (sandbox, port) => ({ Host: sandbox.getHost(port) })

export const byHeaders = (sandbox, port) => ({ 'E2b-Sandbox-Id': sandbox.sandboxId, 'E2b-Sandbox-Port': port })

/** Sends a request, and returns the reply as soon as it begins. `body` is a stream or the bytes. */
export async function open(headers, path = '/', { body, origin = process.env.E2B_SANDBOX_URL, ...options } = {}) {
  const request = http.request(origin, { path, headers, method: body ? 'POST' : 'GET', ...options })
  if (body instanceof Readable) body.pipe(request)
  else request.end(body)
  const [response] = await once(request, 'response')
  return response
}

/** Sends a request as `open` does, and reads the reply. */
export async function ask(...request) {
  const response = await open(...request)
  const text = (await buffer(response)).toString()
  return { status: response.statusCode, headers: response.headers, text, json: () => JSON.parse(text) }
}
