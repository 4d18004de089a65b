// Keeps what is shown up to date.
import { getPages } from './api.js'
import { useEffect, useState } from './view.js'

const usualInterval = 2000

/** Makes everything on the page load again now. */
export const refresh = () => dispatchEvent(new Event('refresh'))

/**
 * Calls load(signal, previous) now, and again after each interval while the tab
 * is visible. It starts afresh when one of `inputs` changes. Gives {data, error};
 * a failure keeps the last data.
 */
export function useLive(load, inputs, interval = usualInterval) {
  const [state, setState] = useState({})
  useEffect(() => {
    let timer, calling, data
    async function poll() {
      clearTimeout(timer)
      calling?.abort()
      const { signal } = (calling = new AbortController())
      const outcome = await load(signal, data).then(
        (loaded) => ({ data: loaded }),
        (error) => ({ data, error }),
      )
      if (signal.aborted) return
      data = outcome.data
      setState(outcome)
      if (interval !== Infinity) timer = setTimeout(pollIfVisible, interval)
    }
    const pollIfVisible = () => document.hidden || poll()
    const mounted = new AbortController()
    addEventListener('refresh', poll, { signal: mounted.signal })
    if (interval !== Infinity) document.addEventListener('visibilitychange', pollIfVisible, { signal: mounted.signal })
    poll()
    return () => {
      mounted.abort()
      calling.abort()
      clearTimeout(timer)
    }
  }, inputs)
  return state
}

/** useLive for a list that comes in pages. `onMore` is set while others remain. */
export function useLivePages(url, query = {}) {
  const [pages, setPages] = useState(1)
  const { data, error } = useLive((signal) => getPages(url, query, pages, signal), [url, JSON.stringify(query), pages])
  return { data: data?.items, headers: data?.headers, error, onMore: data?.more ? () => setPages(pages + 1) : null }
}
