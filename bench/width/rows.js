// Times a job through each client at its usual size and at ten times that. A job has:
//
//   usual    its size, which stands for N in its name
//   options  async (bench) => the options of its sandbox
//   prepare  a step that runs once; so does `setUp`, which returns more fields for the case
//   before   a step ahead of each round, whose result is the case's `given`
//   check    a step after each round, which counts what was done
//   each     what one unit of size adds to that count; 1 by default
//   floor    true to time the SDKs against the server that does no work as well
//
// It also has a way for each of clients.js that can do it, and only that is timed.
// Python's is in width.py: a job with `js` has one, and any other says `python: true`.
// With no `check`, the way's own result is the count. A wrong count fails the row.
//
// A step is a script for the sandbox, with $SIZE, or a function of the case:
// { b, sandbox, files, commands, id, size, dir, given }. `dir` is on the host.
import assert from 'node:assert/strict'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { measure, quantile } from '../measure.js'
import { clients, inGuest } from './clients.js'

const take = (step, ...given) => (typeof step === 'string' ? inGuest(step)(...given) : step?.(...given))

async function makeCase(b, job, size) {
  const dir = await mkdtemp(`${tmpdir()}/hutch-bench-`)
  b.after(() => rm(dir, { recursive: true }))
  // The server that does no work tells the two sizes apart by their metadata.
  const sandbox = await b.sandbox({ metadata: { size: `${size}` }, ...(await job.options?.(b)) })
  const made = { b, sandbox, files: sandbox.files, commands: sandbox.commands, id: sandbox.sandboxId, size, dir }
  await take(job.prepare, made)
  return { ...made, ...(await job.setUp?.(made)) }
}

async function timeRounds(b, job, work, size) {
  const made = await makeCase(b, job, size)
  async function round() {
    if (job.before) made.given = await take(job.before, made)
    const { ms, result } = await work(made)
    assert.equal(Number(job.check ? await take(job.check, made, result) : result), size * (job.each ?? 1))
    return ms
  }
  const start = performance.now()
  const first = await round()
  const spentMs = performance.now() - start
  // Slow jobs get fewer rounds, and the slowest no warm-up. A floor's first round is Hutch's own.
  const samples = spentMs > 500 && !job.floor ? [first] : []
  while (samples.length < (spentMs > 200 ? 3 : 5)) samples.push(await round())
  return samples
}

function row(job, name, client) {
  return {
    name: `${job.name.replace('N', 10 * job.usual)}, ${name}`,
    floor: job.floor && ['js', 'python'].includes(client.way),
    async run(b) {
      const work = client.open(job[client.way], job.name)
      // The small case is cleared away first, so that no list has both.
      const small = await measure((own) => timeRounds(own, job, work, job.usual))
      const large = await timeRounds(b, job, work, 10 * job.usual)
      b.note('over the time of a tenth of that', 'times', quantile(large, 0.5) / small.median)
      return large
    },
  }
}

export const rowsOf = (jobs) =>
  Object.entries(jobs).map(([name, job]) => ({ name, python: job.js, ...job })).flatMap((job) =>
    Object.entries(clients)
      .filter(([, { way }]) => job[way])
      .map((client) => row(job, ...client)),
  )
