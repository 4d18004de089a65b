// Every process of a sandbox. They are read from /proc, so that looking starts none.
import { ask } from '../dialog.js'
import { bytes, legible } from '../format.js'
import { useLive } from '../live.js'
import { Button, Loaded, Table } from '../parts.js'
import { html } from '../view.js'

const maxShown = 100
const maxListed = 5000
const maxText = 2048
const pageSize = 4096
const ticksPerSecond = 100
const sigkill = 9
const states = { R: 'running', S: 'sleeping', D: 'waiting', T: 'stopped', t: 'stopped', Z: 'exited' }

async function describe(guest, { pid, owner }, signal) {
  const [stat, line] = await Promise.all(['stat', 'cmdline'].map((name) => guest.readProc(`${pid}/${name}`, maxText, signal)))
  // The name may hold spaces and brackets of its own.
  const [, name, rest] = stat.match(/\((.*)\) (.*)/s)
  const fields = rest.split(' ')
  return {
    pid,
    owner,
    command: line.replaceAll('\0', ' ').trim() || `[${name}]`,
    state: fields[0],
    seconds: (Number(fields[11]) + Number(fields[12])) / ticksPerSecond,
    memory: fields[21] * pageSize,
  }
}

async function load(guest, signal) {
  const [{ entries }, { processes = [] }] = await Promise.all([
    guest.list('/proc', 'root', maxListed, signal),
    guest.call('ProcessService/ListProcesses', {}, { signal }),
  ])
  const all = entries.map(({ path, owner }) => ({ pid: Number(path.slice('/proc/'.length)), owner })).filter(({ pid }) => pid > 0)
  all.sort((a, b) => a.pid - b.pid)
  // Some will have ended by now.
  const described = await Promise.allSettled(all.slice(0, maxShown).map((process) => describe(guest, process, signal)))
  return { rows: described.flatMap(({ value }) => value ?? []), count: all.length, commands: new Set(processes.map(({ pid }) => pid)) }
}

export function Processes({ guest }) {
  const kill = ({ pid, command }) => ask({
    title: `Kill process ${pid} and its children?`,
    text: legible(command).slice(0, 300),
    verb: 'Kill',
    danger: true,
    run: () => guest.call('ProcessService/Signal', { process: { pid }, signal: sigkill }),
  })
  const columns = (commands) => ({
    PID: ({ pid }) => pid,
    Account: ({ owner = '' }) => html`<span class="clip">${legible(owner)}</span>`,
    Command: ({ command }) => html`<span class="mono clip wide" title=${legible(command)}>${legible(command)}</span>`,
    State: ({ state }) => html`<span class=${state === 'R' ? '' : 'muted'}>${states[state[0]]}</span>`,
    'CPU time': ({ seconds }) => `${seconds.toFixed(1)} s`,
    Memory: ({ memory }) => bytes(memory),
    Actions: (process) => commands.has(process.pid) && html`<${Button} kind="quiet danger" onClick=${() => kill(process)}>Kill process<//>`,
  })
  return html`<${Loaded} live=${useLive((signal) => load(guest, signal), [], 4000)}>${({ rows, count, commands }) => html`
    <${Table} rows=${rows} id="pid" columns=${columns(commands)} />
    ${count > maxShown && html`<footer class="muted">These are the first ${maxShown} of ${count} processes.</footer>`}
  `}<//>`
}
