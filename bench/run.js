// Measures the rows in rows/ whose file matches $FILES and whose "file: name"
// matches $ROWS, and prints a Markdown table. Each file's default export is an
// array of rows:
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
import { baselines, timeApart } from './baselines.js'
import { measure, measureFloor, summary } from './measure.js'

const columns = ['Unit', 'Median', 'p99', 'Floor', 'No Hutch', 'Baseline', 'Peer', 'Lead', 'Target']
// Where the floor itself misses the target, a row may take this much of the floor's time.
const nearFloor = 1.2
const turns = 3

function print(name, cells) {
  console.log(`| ${name.padEnd(64)} | ${columns.map((_, i) => (cells[i] ?? '').padStart(9)).join(' | ')} |`)
}

function figure(value) {
  return value?.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0)
}

function verdict(ms, targetMs, floorMs) {
  if (ms <= targetMs) return 'met'
  return floorMs > targetMs && ms <= nearFloor * floorMs ? 'near the floor' : 'short'
}

/** The machine's speed drifts, so a scaled row takes turns with its floor and its baseline. */
async function measureInTurns({ run, scale, floor }) {
  const [results, floors, baselineMs] = [[], [], scale ? [await timeApart(scale)] : []]
  for (let turn = 0; turn < (scale ? turns : 1); turn++) {
    results.push(await measure(run))
    if (scale) baselineMs.push(await timeApart(scale))
    if (floor) floors.push(await measureFloor(run))
  }
  const baseline = scale && baselineMs.reduce((sum, ms) => sum + ms) / baselineMs.length
  return { ...pooled(results), floor: floor ? pooled(floors) : undefined, baseline, slowdown: scale ? baseline / baselines[scale].peerMs : 1 }
}

const pooled = (results) => summary(results.flatMap(({ samples }) => samples), results[0].notes)

async function report(row) {
  // It also turns the row's unit into milliseconds.
  const inUnit = (ms) => ms && (row.amount ? (1000 * row.amount) / ms : ms)
  // Node compiles the SDK's code here, so that neither the row nor its floor pays for that.
  if (row.floor) await measureFloor(row.run)
  const { median, p99, notes, floor, baseline, slowdown } = await measureInTurns(row)
  const host = row.host ? await measure(row.host) : undefined
  const [peer, target] = [row.peer, row.target].map((value) => value && inUnit(value) * slowdown)
  print(row.name, [
    row.unit ?? 'ms',
    ...[median, p99, floor?.median, host?.median].map((ms) => figure(inUnit(ms))),
    figure(baseline),
    figure(inUnit(peer)),
    peer && `${(peer / median).toFixed(1)}x`,
    target && `${figure(inUnit(target))} ${verdict(median, target, floor?.median)}`,
  ])
  for (const [i, { name, unit, value, most }] of notes.entries()) {
    print(`  ${name}`, Object.assign([unit, figure(value), '', figure(floor?.notes[i].value)], { [columns.length - 1]: most && `${most} ${verdict(value, most)}` }))
  }
}

const [files, wanted] = [new RegExp(process.env.FILES), new RegExp(process.env.ROWS ?? '', 'i')]
const rows = []
for (const file of readdirSync(new URL('rows', import.meta.url)).filter((file) => files.test(file)).sort()) {
  const inFile = (await import(`./rows/${file}`)).default.map((row) => ({ ...row, name: `${file.replace('.js', '')}: ${row.name}` }))
  rows.push(...inFile.filter(({ name }) => wanted.test(name)))
}

if (rows.length > 0) {
  print('', columns)
  print('---', columns.map(() => '---:'))
}
for (const row of rows) {
  try {
    await report(row)
  } catch (error) {
    console.error(row.name, error)
    process.exitCode = 1
  }
}
