// Calls into a sandbox, through the native API in Connect's JSON form. None of
// them wakes it.
import { Refusal, send } from './api.js'

const endOfStream = 2
const frameHeader = 5

export const fromBase64 = (text = '') => Uint8Array.from(atob(text), (character) => character.charCodeAt(0))
export const toBase64 = (bytes) => btoa(String.fromCharCode(...bytes))

export class Guest {
  constructor({ sandboxID, envdAccessToken }) {
    this.headers = { 'E2b-Sandbox-Id': sandboxID, 'E2b-Sandbox-Port': '49983', 'X-Access-Token': envdAccessToken, 'Hutch-Wake': 'no' }
  }

  async send(url, { headers, ...options }) {
    try {
      return await send(url, { ...options, headers: { ...this.headers, ...headers } })
    } catch (error) {
      throw error.status === 502 ? new Refusal(502, 'The sandbox is not running.') : error
    }
  }

  async call(method, message, options) {
    const headers = { 'Content-Type': 'application/json' }
    return (await this.send(`/hutch.v1.${method}`, { method: 'POST', headers, body: JSON.stringify(message), ...options })).json()
  }

  /** Yields a stream's messages, and throws unless it ends well. */
  async *stream(method, message, signal) {
    const payload = new TextEncoder().encode(JSON.stringify(message))
    const header = new Uint8Array(frameHeader)
    new DataView(header.buffer).setUint32(1, payload.length)
    const headers = { 'Content-Type': 'application/connect+json' }
    const reply = await this.send(`/hutch.v1.${method}`, { method: 'POST', headers, body: join([header, payload]), signal })
    let pending = new Uint8Array()
    for await (const chunk of chunksOf(reply)) {
      pending = join([pending, chunk])
      while (pending.length >= frameHeader) {
        const end = frameHeader + new DataView(pending.buffer, pending.byteOffset).getUint32(1)
        if (pending.length < end) break
        const frame = JSON.parse(new TextDecoder().decode(pending.subarray(frameHeader, end)))
        if (pending[0] & endOfStream) {
          if (frame.error) throw new Refusal(frame.error.code, frame.error.message)
          return
        }
        yield frame
        pending = pending.subarray(end)
      }
    }
    throw new Error('The connection to the sandbox broke.')
  }

  /** Gives up to `limit` entries, and says whether there are more. */
  async list(path, user, limit, signal) {
    const entries = []
    for await (const batch of this.stream('FileService/ListDirectory', { path, user }, signal)) {
      entries.push(...(batch.entries ?? []))
      if (entries.length > limit) break
    }
    return { entries: entries.slice(0, limit), more: entries.length > limit }
  }

  read(path, user, signal) {
    return this.send('/v1/files', { query: { path, user }, signal })
  }

  async readProc(path, limit, signal) {
    const { bytes } = await readUpTo(await this.read(`/proc/${path}`, 'root', signal), limit)
    return new TextDecoder().decode(bytes)
  }
}

/** Reads the start of a reply, since a guest's can be endless. */
export async function readUpTo(reply, limit) {
  const chunks = []
  let size = 0
  for await (const chunk of chunksOf(reply)) {
    chunks.push(chunk)
    size += chunk.length
    if (size > limit) break
  }
  return { bytes: join(chunks).subarray(0, limit), more: size > limit }
}

async function* chunksOf(reply) {
  const reader = reply.body.getReader()
  try {
    for (let next; !(next = await reader.read()).done; ) yield next.value
  } finally {
    reader.cancel().catch(() => {})
  }
}

function join(chunks) {
  const joined = new Uint8Array(chunks.reduce((size, chunk) => size + chunk.length, 0))
  let at = 0
  for (const chunk of chunks) {
    joined.set(chunk, at)
    at += chunk.length
  }
  return joined
}
