// Calls to the REST API.
import { session, signOut } from './session.js'

export class Refusal extends Error {
  constructor(status, message) {
    super(message)
    this.status = status
  }
}

/** A template tag that escapes each value as one segment of a path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent))

/** Leaves out the parameters that are empty. */
export function withQuery(url, query = {}) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? '') !== '')))
  return text ? `${url}?${text}` : url
}

/** Returns the Response, or throws a Refusal in the server's words. */
export async function send(url, { query, ...options }) {
  const reply = await fetch(withQuery(url, query), { cache: 'no-store', redirect: 'error', ...options }).catch((error) => {
    throw error instanceof TypeError ? new Error('The server does not answer.') : error
  })
  if (reply.ok) return reply
  const body = await reply.json().catch(() => null)
  throw new Refusal(reply.status, String(body?.message ?? `The server answered ${reply.status}.`))
}

async function request(method, url, { body, ...options } = {}) {
  const headers = { Authorization: `Bearer ${session.key}`, 'Content-Type': 'application/json' }
  if (session.admin) headers['Hutch-Team'] = session.team
  try {
    return await send(url, { method, headers, body: JSON.stringify(body), ...options })
  } catch (error) {
    if (error.status === 401) signOut()
    throw error
  }
}

export const get = async (url, query, signal) => (await request('GET', url, { query, signal })).json()

export async function change(method, url, body) {
  const reply = await request(method, url, { body })
  return reply.status === 204 ? null : reply.json()
}

/** Reads the first pages of a list. `more` says that others remain. */
export async function getPages(url, query, pages, signal) {
  const items = []
  let reply, nextToken
  do {
    reply = await request('GET', url, { query: { ...query, nextToken }, signal })
    items.push(...(await reply.json()))
    nextToken = reply.headers.get('X-Next-Token')
  } while (nextToken && --pages > 0)
  return { items, more: Boolean(nextToken), headers: reply.headers }
}
