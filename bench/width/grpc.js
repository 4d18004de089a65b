// gRPC calls through grpcurl, which is started once for each.
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { envdHeaders } from './clients.js'

const service = (proto, name) =>
  /** Yields the messages of the reply. Leaving them early hangs up. */
  async function* call({ sandbox }, method, request = {}) {
    const headers = envdHeaders(sandbox).flatMap((header) => ['-H', header])
    const args = ['-plaintext', '-import-path', 'spec', '-proto', proto, ...headers, '-d', '@', new URL(process.env.E2B_SANDBOX_URL).host, `${name}/${method}`]
    const child = spawn('grpcurl', args, { stdio: ['pipe', 'pipe', 'inherit'], timeout: 60_000 })
    const exited = once(child, 'exit')
    child.stdin.end(JSON.stringify(request))
    try {
      let rest = ''
      for await (const text of child.stdout.setEncoding('utf8')) {
        // Only a whole message ends at the margin.
        const messages = (rest + text).replace(/^{}\n/, '{\n}\n').split('\n}\n')
        rest = messages.pop()
        for (const message of messages) yield JSON.parse(`${message}}`)
      }
      assert.deepEqual(await exited, [0, null])
    } finally {
      child.kill()
    }
  }

export const envdFiles = service('envd/filesystem.proto', 'filesystem.Filesystem')
export const envdProcesses = service('envd/process.proto', 'process.Process')
export const nativeFiles = service('hutch/v1/file.proto', 'hutch.v1.FileService')
export const nativeProcesses = service('hutch/v1/process.proto', 'hutch.v1.ProcessService')

/** Reads a reply to its end, and gives what `pick` finds in its messages as one list. */
export async function gather(messages, pick = () => []) {
  const found = []
  for await (const message of messages) found.push(pick(message) ?? [])
  return found.flat()
}
