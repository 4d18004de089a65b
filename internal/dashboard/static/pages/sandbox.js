import * as actions from '../actions.js'
import { get, path } from '../api.js'
import { relative } from '../format.js'
import { Guest } from '../guest.js'
import { useLive } from '../live.js'
import { Charts } from '../panels/charts.js'
import { Details } from '../panels/details.js'
import { SandboxFiles } from '../panels/files.js'
import { Log, Refusals } from '../panels/log.js'
import { Ports } from '../panels/ports.js'
import { Processes } from '../panels/processes.js'
import { Terminal } from '../panels/terminal.js'
import { Button, Empty, Heading, Loaded, Problem } from '../parts.js'
import { link } from '../route.js'
import { html, useMemo } from '../view.js'

const tabs = new Map(Object.entries({
  processes: { title: 'Processes', panel: Processes, inside: true },
  terminal: { title: 'Terminal', inside: true },
  files: { title: 'Files', panel: SandboxFiles, inside: true },
  ports: { title: 'Ports', panel: Ports, inside: true },
  log: { title: 'Log', panel: Log },
  refused: { title: 'Refused connections', panel: Refusals },
  details: { title: 'Details', panel: Details },
}))

export function Sandbox({ id, tab, query }) {
  const live = useLive((signal) => get(path`/sandboxes/${id}`, {}, signal), [])
  if (live.error?.status === 404) return html`<${Gone} id=${id} />`
  if (!live.data) return html`<${Loaded} live=${live} />`
  return html`<${Present} sandbox=${live.data} error=${live.error} tab=${tabs.has(tab) ? tab : 'processes'} query=${query} />`
}

function summary({ alias, templateID, state, startedAt, endAt, lifecycle }) {
  const end = state === 'paused' ? 'paused' : lifecycle.onTimeout === 'pause' ? 'pauses' : 'is killed'
  return `${alias || templateID} · started ${relative(startedAt)} · ${end} ${relative(endAt)}`
}

function Present({ sandbox, error, tab, query }) {
  const id = sandbox.sandboxID
  const guest = useMemo(() => new Guest(sandbox), [])
  const running = sandbox.state === 'running'
  const { panel, inside } = tabs.get(tab)
  const asleep = inside && !running
  return html`
    <${Heading} parent="Sandboxes" title=${id} badge=${sandbox.state} note=${summary(sandbox)}>
      ${running
        ? html`<${Button} key="pause" icon="pause" onClick=${() => actions.pause(sandbox)}>Pause<//>`
        : html`<${Button} key="resume" icon="resume" kind="primary" onClick=${() => actions.resume(sandbox)}>Resume<//>`}
      <${Button} icon="fork" disabled=${!running} onClick=${() => actions.fork(sandbox)}>Fork<//>
      <${Button} icon="snapshots" disabled=${!running} onClick=${() => actions.snapshot(sandbox)}>Snapshot<//>
      <${Button} icon="remove" kind="danger" onClick=${() => actions.kill(sandbox)}>Kill<//>
    <//>
    <${Problem} error=${error} />
    <${Charts} sandbox=${sandbox} />
    <section class="card fill">
      <nav class="tabs">
        ${[...tabs].map(([name, { title }]) => html`<a href=${link(['sandboxes', id, name])} aria-current=${name === tab ? 'page' : null}>${title}</a>`)}
      </nav>
      ${asleep && html`<${Empty} title="This sandbox is paused">Looking at it does not wake it. Resume it to see inside.<//>`}
      ${!asleep && panel && html`<${panel} id=${id} sandbox=${sandbox} guest=${guest} query=${query} />`}
      <${Terminal} key="terminal" guest=${guest} running=${running} hidden=${asleep || tab !== 'terminal'} />
    </section>
  `
}

/** A sandbox that was lost still has a log, which says why. */
function Gone({ id }) {
  const { data: lost } = useLive((signal) => get(path`/v2/sandboxes/${id}/logs`, { limit: 1 }, signal), [], Infinity)
  return html`
    <${Heading} parent="Sandboxes" title=${id} badge=${lost && 'lost'} />
    <section class="card fill">
      ${lost ? html`<${Log} id=${id} />` : html`<${Empty} title="This team has no such sandbox">It may have been killed, or have timed out.<//>`}
    </section>
  `
}
