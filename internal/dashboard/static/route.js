// The place is in the fragment, as in #/sandboxes/ID/files?path=/tmp. Any page can
// link to one, so going to a place must never change anything.
import { withQuery } from './api.js'
import { useEffect, useState } from './view.js'

function current() {
  const [, place, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/)
  return { parts: place.split('/').filter((part) => /^[\w-]+$/.test(part)), query: Object.fromEntries(new URLSearchParams(query)) }
}

export function useRoute() {
  const [route, setRoute] = useState(current)
  useEffect(() => addEventListener('hashchange', () => setRoute(current())), [])
  return route
}

export const link = (parts, query) => withQuery(`#/${parts.join('/')}`, query)

export function go(...parts) {
  location.hash = link(parts)
}

/** Changes parameters of this place, with no new entry in the history. */
export function setQuery(changes) {
  const { parts, query } = current()
  location.replace(link(parts, { ...query, ...changes }))
}
