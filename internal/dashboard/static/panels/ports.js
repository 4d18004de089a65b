// Links to the ports on which something listens.
import { Icon } from '../icons.js'
import { useLive } from '../live.js'
import { Empty, Loaded, Table } from '../parts.js'
import { html } from '../view.js'

const agentPort = 49983
const maxTable = 1 << 20
const maxShown = 200
const listening = /^ *\d+: [\dA-F]+:([\dA-F]{4}) \S+ 0A /gm

async function load(guest, signal) {
  const tables = await Promise.all(['net/tcp', 'net/tcp6'].map((name) => guest.readProc(name, maxTable, signal)))
  const ports = new Set([...tables.join('\n').matchAll(listening)].map(([, port]) => parseInt(port, 16)))
  ports.delete(agentPort)
  return [...ports].sort((a, b) => a - b).slice(0, maxShown).map((port) => ({ port }))
}

export function Ports({ sandbox: { sandboxID, domain, network }, guest }) {
  const columns = {
    Port: ({ port }) => port,
    Address({ port }) {
      const url = `${location.protocol}//${port}-${sandboxID}.${domain}`
      return html`<a class="mono row" href=${url} target="_blank" rel="noopener noreferrer">${url}<${Icon} name="open" /></a>`
    },
    'Open to': () => (network?.allowPublicTraffic === false ? 'Requests with the traffic token' : 'Whoever has the link'),
  }
  const empty = html`<${Empty} title="Nothing is listening">Start a server in the sandbox, and its link appears here.<//>`
  return html`<${Loaded} live=${useLive((signal) => load(guest, signal), [])}>
    ${(rows) => html`<${Table} rows=${rows} id="port" columns=${columns} empty=${empty} />`}
  <//>`
}
