// Logs: a sandbox's, and the lines of any.
import { get, path } from '../api.js'
import { clock, legible, plain } from '../format.js'
import { useLive } from '../live.js'
import { Choice, Empty, Loaded, Table, When } from '../parts.js'
import { html, useLayoutEffect, useMemo, useRef, useState } from '../view.js'

/** The newest entries, newest first. */
const useLog = (id, query) =>
  useLive(async (signal) => (await get(path`/v2/sandboxes/${id}/logs`, { direction: 'backward', ...query }, signal)).logs, Object.values(query))

/** Follows the end of the log, unless the reader has scrolled away from it. */
export function Lines({ entries, empty }) {
  const box = useRef()
  const following = useRef(true)
  useLayoutEffect(() => {
    if (following.current && box.current) box.current.scrollTop = box.current.scrollHeight
  }, [entries])
  const lines = useMemo(() => entries.map(({ timestamp, level, message }) => html`<div class=${level}>
    <time title=${timestamp}>${clock(timestamp)}</time><bdi>${plain(message)}</bdi>
  </div>`), [entries])
  function onScroll({ target }) {
    following.current = target.scrollHeight - target.scrollTop - target.clientHeight < 20
  }
  return entries.length ? html`<div class="lines" role="log" tabindex="0" ref=${box} onScroll=${onScroll}>${lines}</div>` : html`<${Empty} title=${empty} />`
}

export function Log({ id }) {
  const [search, setSearch] = useState('')
  const [level, setLevel] = useState('debug')
  return html`
    <div class="row toolbar">
      <input class="grow" type="search" aria-label="Search the log" placeholder="Search the log" onInput=${(event) => setSearch(event.target.value)} />
      <${Choice} label="Level" options=${{ debug: 'All', warn: 'Warnings', error: 'Errors' }} value=${level} onChange=${setLevel} />
    </div>
    <${Loaded} live=${useLog(id, { search, level })}>${(entries) => html`<${Lines} entries=${entries.toReversed()} empty="No lines to show" />`}<//>
  `
}

export function Refusals({ id }) {
  const columns = {
    When: ({ timestamp }) => html`<${When} time=${timestamp} />`,
    Refused: ({ what }) => html`<span class="mono wrap">${legible(what)}</span>`,
    Because: ({ why }) => html`<span class="wrap">${legible(why)}</span>`,
  }
  const refusals = (entries) => entries.flatMap(({ timestamp, message }) => {
    const [, what, why] = message.match(/^refused (.*?): (.*)$/s) ?? []
    return what ? [{ timestamp, what, why }] : []
  })
  const empty = html`<${Empty} title="Nothing was refused">Connections and lookups that the sandbox may not make are listed here.<//>`
  return html`<${Loaded} live=${useLog(id, { search: 'refused ' })}>
    ${(entries) => html`<${Table} rows=${refusals(entries)} columns=${columns} empty=${empty} />`}
  <//>`
}
