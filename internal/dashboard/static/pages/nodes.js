import { change, get, path } from '../api.js'
import { ask } from '../dialog.js'
import { bytes } from '../format.js'
import { useLive } from '../live.js'
import { Badge, Button, Empty, Heading, LiveTable, Meter, thenRefresh } from '../parts.js'
import { html } from '../view.js'

const drain = ({ id }) => ask({
  title: 'Drain this node?',
  text: `${id} gets no new sandboxes, and its running ones move to other nodes. If there are no others, no sandbox can be created.`,
  verb: 'Drain',
  danger: true,
  run: () => change('PUT', path`/admin/nodes/${id}/drain`),
})

function action(node) {
  if (node.state === 'ready') return html`<${Button} kind="quiet" onClick=${() => drain(node)}>Drain<//>`
  const undrain = thenRefresh(() => change('DELETE', path`/admin/nodes/${node.id}/drain`))
  return node.state === 'draining' && html`<${Button} kind="quiet" onClick=${undrain}>Stop draining<//>`
}

export function Nodes() {
  const columns = {
    Node: ({ id }) => html`<span class="mono">${id}</span>`,
    State: ({ state }) => html`<${Badge} state=${state} />`,
    Address: ({ address }) => address || html`<span class="muted">In this server</span>`,
    Sandboxes: ({ sandboxes }) => sandboxes,
    Memory: ({ memoryFree, memoryTotal }) => html`<${Meter} share=${1 - memoryFree / memoryTotal}>${bytes(memoryFree)} free of ${bytes(memoryTotal)}<//>`,
    Disk: ({ diskFree }) => `${bytes(diskFree)} free`,
    Actions: action,
  }
  return html`
    <${Heading} title="Nodes" note="The machines that run the sandboxes of all teams." />
    <${LiveTable} live=${useLive((signal) => get('/admin/nodes', {}, signal), [])} id="id" columns=${columns} empty=${html`<${Empty} title="No node has joined" />`} />
  `
}
