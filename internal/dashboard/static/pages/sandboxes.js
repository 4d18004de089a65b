import { create } from '../actions.js'
import { get } from '../api.js'
import { bytes, legible, percent } from '../format.js'
import { useLive, useLivePages } from '../live.js'
import { Badge, Button, Choice, Empty, Heading, LiveTable, Meter, Pair, When } from '../parts.js'
import { link, setQuery } from '../route.js'
import { html, useRef, useState } from '../view.js'

const idsInOneCall = 100
const pairsShown = 2

/** Words like key=value are for the server to match, and the rest for this page. */
function parseSearch(text) {
  const words = text.split(/\s+/).filter(Boolean)
  const isPair = (word) => /^[^=]+=./.test(word)
  // The API takes each side escaped twice.
  const escapePair = (word) => word.match(/^([^=]+)=(.*)$/).slice(1).map((side) => encodeURIComponent(encodeURIComponent(side))).join('=')
  return { metadata: words.filter(isPair).map(escapePair).join('&'), words: words.filter((word) => !isPair(word)) }
}

function matches({ sandboxID, alias, templateID, metadata }, words) {
  const text = [sandboxID, alias, templateID, ...Object.entries(metadata).map((pair) => pair.join('='))].join(' ').toLowerCase()
  return words.every((word) => text.includes(word.toLowerCase()))
}

async function latestSamples(ids, signal) {
  const samples = {}
  for (let at = 0; at < ids.length; at += idsInOneCall) {
    const reply = await get('/sandboxes/metrics', { sandbox_ids: ids.slice(at, at + idsInOneCall).join() }, signal)
    Object.assign(samples, reply.sandboxes)
  }
  return samples
}

function Metadata({ metadata }) {
  const pairs = Object.entries(metadata).sort()
  return html`<div class="chips">
    ${pairs.slice(0, pairsShown).map(([name, value]) => html`<span title=${legible(`${name}=${value}`)}><${Pair} name=${name} value=${value} /></span>`)}
    ${pairs.length > pairsShown && html`<span>+${pairs.length - pairsShown}</span>`}
  </div>`
}

export function Sandboxes({ query: { state = '', template = '', search: firstSearch = '' } }) {
  const [search, setSearch] = useState(firstSearch)
  const { metadata, words } = parseSearch(search)
  const live = useLivePages('/v2/sandboxes', { state, template, metadata })
  const rows = live.data?.filter((sandbox) => matches(sandbox, words))
  const running = (rows ?? []).filter((sandbox) => sandbox.state === 'running').map((sandbox) => sandbox.sandboxID)
  const { data: samples = {} } = useLive((signal) => latestSamples(running, signal), [running.join()], 5000)

  const templates = useRef(new Map(template ? [[template, template]] : [])).current
  for (const { templateID, alias } of live.data ?? []) templates.set(templateID, alias || templateID)

  const usage = (cell) => (sandbox) => {
    const sample = sandbox.state === 'running' && samples[sandbox.sandboxID]
    return sample ? cell(sample) : html`<span class="faint">–</span>`
  }
  const columns = {
    Sandbox: ({ sandboxID }) => html`<a class="mono" href=${link(['sandboxes', sandboxID])}>${sandboxID}</a>`,
    State: ({ state }) => html`<${Badge} state=${state} />`,
    Template: ({ alias, templateID }) => html`<span class="clip">${alias || templateID}</span>`,
    CPU: usage(({ cpuUsedPct }) => html`<${Meter} share=${cpuUsedPct / 100}>${percent(cpuUsedPct)}<//>`),
    Memory: usage(({ memUsed, memTotal }) => html`<${Meter} share=${memUsed / memTotal}>${bytes(memUsed)}<//>`),
    Metadata: ({ metadata }) => html`<${Metadata} metadata=${metadata} />`,
    Started: ({ startedAt }) => html`<${When} time=${startedAt} />`,
    'Times out': ({ state, endAt }) => (state === 'running' ? html`<${When} time=${endAt} />` : html`<span class="faint">–</span>`),
  }
  const empty = state || template || search
    ? html`<${Empty} title="No sandbox matches">${live.onMore && `Only the newest ${live.data.length} were searched for text.`}<//>`
    : html`<${Empty} title="No sandboxes yet"><span>Those that you make with <code>Sandbox.create()</code> appear here.</span><//>`

  function onSearch(event) {
    setSearch(event.target.value)
    setQuery({ search: event.target.value })
  }
  return html`
    <${Heading} title="Sandboxes" note=${`${live.headers?.get('X-Total-Running') ?? '…'} running`}>
      <${Button} kind="primary" icon="add" onClick=${() => create()}>New sandbox<//>
    <//>
    <div class="row">
      <input class="grow" type="search" aria-label="Search" placeholder="Search by id, text or key=value" value=${search} onInput=${onSearch} />
      <select aria-label="Template" value=${template} onChange=${(event) => setQuery({ template: event.target.value })}>
        <option value="">All templates</option>
        ${[...templates].map(([id, name]) => html`<option key=${id} value=${id}>${name}</option>`)}
      </select>
      <${Choice} label="State" options=${{ '': 'All', running: 'Running', paused: 'Paused' }} value=${state} onChange=${(state) => setQuery({ state })} />
    </div>
    <${LiveTable} live=${{ ...live, data: rows }} id="sandboxID" columns=${columns} empty=${empty} />
  `
}
