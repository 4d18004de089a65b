// Measures the rows in rows/ whose "file: name" matches $ROWS, and prints a
// Markdown table. Each file's default export is an array of rows:
//
//   name     what is measured
//   run      async (bench) => samples in milliseconds; see measure.js
//   amount   with `unit`, makes the row a rate: one sample did this much work
//   unit     such as 'MiB/s'; without `amount` it only labels the samples
//   peer     the peer's figure, and `scale`, the baseline that it moves with
//   target   on the peer's machine, so it is scaled too
//   floor    true to repeat `run` against a server that does no work; the row
//            must then send the same requests in every round
//   host     like `run`, for the same work with no Hutch
import { readdirSync } from 'node:fs'
import { baselines } from './baselines.js'
import { measure, measureFloor } from './measure.js'

const columns = ['Unit', 'Median', 'p99', 'Floor', 'No Hutch', 'Peer', 'Lead', 'Target']

function print(name, cells) {
  console.log(`| ${name.padEnd(64)} | ${columns.map((_, i) => (cells[i] ?? '').padStart(9)).join(' | ')} |`)
}

function figure(value) {
  return value?.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0)
}

async function report(row, slowdowns) {
  const inUnit = (ms) => ms && (row.amount ? (1000 * row.amount) / ms : ms)
  const scaled = (value) => value && value * (slowdowns[row.scale] ?? 1) ** (row.amount ? -1 : 1)
  const { median, p99, notes } = await measure(row.run)
  const floor = row.floor ? await measureFloor(row.run) : undefined
  const host = row.host ? await measure(row.host) : undefined
  const leadOver = (value) => (row.amount ? inUnit(median) / value : value / median)
  const [peer, target] = [scaled(row.peer), scaled(row.target)]
  print(row.name, [
    row.unit ?? 'ms',
    ...[median, p99, floor?.median, host?.median].map((ms) => figure(inUnit(ms))),
    figure(peer),
    peer && `${leadOver(peer).toFixed(1)}x`,
    target && `${figure(target)} ${leadOver(target) >= 1 ? 'met' : 'short'}`,
  ])
  for (const { name, unit, value, most } of notes) {
    print(`  ${name}`, Object.assign([unit, figure(value)], { [columns.length - 1]: most && `${most} ${value <= most ? 'met' : 'short'}` }))
  }
}

print('', columns)
print('---', columns.map(() => '---:'))

const slowdowns = {}
for (const [key, baseline] of Object.entries(baselines)) {
  const { median, p99 } = await measure(baseline.run)
  slowdowns[key] = median / baseline.peerMs
  print(`baseline: ${baseline.name}`, ['ms', figure(median), figure(p99)])
}

const wanted = new RegExp(process.env.ROWS ?? '', 'i')
for (const file of readdirSync(new URL('rows', import.meta.url)).sort()) {
  for (const row of (await import(`./rows/${file}`)).default) {
    const name = `${file.replace('.js', '')}: ${row.name}`
    if (!wanted.test(name)) continue
    try {
      await report({ ...row, name }, slowdowns)
    } catch (error) {
      console.error(name, error)
      process.exitCode = 1
    }
  }
}
