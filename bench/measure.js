import { Sandbox } from 'e2b'
import '../test/js/helpers.js'

/** What a row measures with. */
class Bench {
  #undo = []
  notes = []

  /** Creates a sandbox that is killed when the row ends. `sdk` is another Sandbox class. */
  async sandbox({ sdk = Sandbox, ...options } = {}) {
    const sandbox = await sdk.create({ timeoutMs: 1_800_000, ...options })
    this.after(() => sandbox.kill())
    return sandbox
  }

  /** Adds a figure that is no time to the row, with the most that it should be. */
  note(name, unit, value, most) {
    this.notes.push({ name, unit, value, most })
  }

  /** Calls `undo` when the row ends. */
  after(undo) {
    this.#undo.unshift(undo)
  }

  /**
   * Calls `work` `count` times, after a tenth as many to warm up, and returns
   * the milliseconds that each call took. Neither `before` nor `after` is timed:
   * `work` gets what `before` returned, and `after` what `work` returned.
   */
  async time(count, work, { before, after } = {}) {
    const samples = []
    for (let i = -Math.ceil(count / 10); i < count; i++) {
      const input = await before?.()
      const start = performance.now()
      const output = await work(input)
      if (i >= 0) samples.push(performance.now() - start)
      await after?.(output)
    }
    return samples
  }

  async close() {
    for (const undo of this.#undo) await undo()
  }
}

export const quantile = (samples, q) => samples.toSorted((a, b) => a - b)[Math.ceil(q * samples.length) - 1]

export const summary = (samples, notes) => ({ samples, notes, median: quantile(samples, 0.5), p99: quantile(samples, 0.99) })

/** Runs a function of a row, and sums up the samples that it returns. */
export async function measure(run) {
  const bench = new Bench()
  try {
    return summary(await run(bench), bench.notes)
  } finally {
    await bench.close()
  }
}

/** Measures against the server that only replays Hutch's first answers. */
export async function measureFloor(run) {
  const real = { ...process.env }
  for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL', 'E2B_VOLUME_API_URL']) process.env[name] = real.FLOOR_URL
  try {
    return await measure(run)
  } finally {
    Object.assign(process.env, real)
    await fetch(`${real.FLOOR_URL}/forget`)
  }
}
