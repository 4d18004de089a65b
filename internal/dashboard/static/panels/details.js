// A sandbox's settings.
import { size } from '../format.js'
import { Pair } from '../parts.js'
import { html } from '../view.js'

const pairs = (list) => list.length > 0 && list.map(([name, value]) => html`<div><${Pair} name=${name} value=${value} /></div>`)

export function Details({ sandbox }) {
  const { lifecycle, network } = sandbox
  const facts = {
    Template: sandbox.alias ? `${sandbox.alias} (${sandbox.templateID})` : sandbox.templateID,
    Size: size(sandbox),
    Started: new Date(sandbox.startedAt).toLocaleString(),
    [sandbox.state === 'paused' ? 'Paused' : 'Times out']: new Date(sandbox.endAt).toLocaleString(),
    Saved: { full: 'Files and memory', filesystem: 'Files only' }[sandbox.pauseMode],
    'At its timeout': lifecycle.onTimeout === 'pause' ? 'It is paused' : 'It is killed',
    'Woken by traffic': lifecycle.autoResume ? 'Yes' : 'No',
    Internet: sandbox.allowInternetAccess === false && 'Off',
    'May reach': network?.allowOut?.join(', '),
    'May not reach': network?.denyOut?.join(', '),
    Volumes: pairs(sandbox.volumeMounts.map(({ name, path }) => [name, path])),
    Metadata: pairs(Object.entries(sandbox.metadata).sort()),
  }
  return html`<dl class="scroll">${Object.entries(facts).map(([name, value]) => value && html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`
}
