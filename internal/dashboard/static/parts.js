// The parts that pages are made of.
import { notify } from './dialog.js'
import { legible, relative } from './format.js'
import { Icon } from './icons.js'
import { refresh } from './live.js'
import { html, useEffect, useState } from './view.js'

export function Heading({ title, parent, badge, note, children }) {
  useEffect(() => {
    document.title = `${title} · Hutch`
  }, [title])
  return html`<header class="heading">
    <div>
      <div class="title">
        ${parent && html`<a href="#/${parent.toLowerCase()}">${parent}</a><span class="faint">/</span>`}
        <h1>${title}</h1>
        ${badge && html`<${Badge} state=${badge} />`}
      </div>
      ${note && html`<p class="muted">${note}</p>`}
    </div>
    <div class="row">${children}</div>
  </header>`
}

/** A button that is busy while onClick runs, and reports its failure. */
export function Button({ icon, kind = '', onClick, disabled, children, ...rest }) {
  const [busy, setBusy] = useState(false)
  async function click() {
    setBusy(true)
    try {
      await onClick()
    } catch (error) {
      notify(error.message, 'bad')
    }
    setBusy(false)
  }
  return html`<button type="button" class=${kind} disabled=${disabled || busy} aria-busy=${busy} onClick=${click} ...${rest}>
    ${icon && html`<${Icon} name=${icon} />`}${children}
  </button>`
}

/** Wraps a change so that the page shows its effect at once. */
export const thenRefresh = (change) => () => change().finally(refresh)

const tones = { running: 'good', ready: 'good', building: 'busy', waiting: 'busy', paused: 'warn', draining: 'warn', silent: 'bad', lost: 'bad', error: 'bad' }

export const Badge = ({ state }) => html`<span class="badge ${tones[state]}">${state}</span>`

export const When = ({ time }) => html`<time title=${new Date(time).toLocaleString()}>${relative(time)}</time>`

export const Meter = ({ share, children }) => html`<div class="meter">
  <span>${children}</span>
  <div><i class=${share > 0.9 ? 'full' : ''} style=${{ width: `${Math.min(100 * share, 100)}%` }} /></div>
</div>`

export const Pair = ({ name, value }) => html`<bdi class="muted">${legible(name)}</bdi> <bdi>${legible(value)}</bdi>`

export const Empty = ({ title, children }) => html`<div class="empty"><strong>${title}</strong>${children}</div>`

export const Problem = ({ error }) => error && html`<p class="problem" role="alert">${error.message}</p>`

/** Shows the state of a useLive: its failure, and children(data) once there is any. */
export const Loaded = ({ live: { data, error }, children }) => html`
  <${Problem} error=${error} />
  ${data ? children(data) : !error && html`<div class="empty loading">Loading…</div>`}
`

/** `columns` maps each title to the function that fills its cells. */
export function Table({ rows, id, columns, empty, onMore }) {
  const kind = (title) => (title === 'Actions' ? 'actions' : '')
  const table = html`<div class="scroll"><table>
    <thead><tr>${Object.keys(columns).map((title) => html`<th class=${kind(title)}><span>${title}</span></th>`)}</tr></thead>
    <tbody>
      ${rows.map((row) => html`<tr key=${row[id]}>
        ${Object.entries(columns).map(([title, cell]) => html`<td class=${kind(title)}>${cell(row)}</td>`)}
      </tr>`)}
    </tbody>
  </table></div>`
  return html`${rows.length ? table : empty}${onMore && html`<footer><${Button} onClick=${onMore}>Show more<//></footer>`}`
}

/** A card with the Table of a useLive whose data is a list. */
export const LiveTable = ({ live, ...table }) => html`<section class="card">
  <${Loaded} live=${live}>${(rows) => html`<${Table} rows=${rows} onMore=${live.onMore} ...${table} />`}<//>
</section>`

/** One of a few values. `options` maps each to its label. */
export const Choice = ({ label, options, value, onChange }) => html`<div class="choice" role="group" aria-label=${label}>
  ${Object.entries(options).map(([option, text]) => html`<button aria-pressed=${option === value} onClick=${() => onChange(option)}>${text}</button>`)}
</div>`
