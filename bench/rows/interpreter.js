import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox } from '@e2b/code-interpreter'

async function sum(sandbox, options) {
  assert.equal((await sandbox.runCode('1 + 1', options)).text, '2')
}

async function plot(sandbox, options) {
  const code = 'import pandas as pd\npd.DataFrame({"a": range(50), "b": range(50, 0, -1)}).plot();'
  assert.ok((await sandbox.runCode(code, options)).results[0].png)
}

/** Keeps a row's samples, so that the row which compares two measures neither again. */
function kept(run) {
  let samples
  return (b) => (samples ??= run(b))
}

function firstCellRows(name, cell) {
  const primed = kept((b) => {
    async function createAndRun() {
      const sandbox = await Sandbox.create({ requestTimeoutMs: 600_000 })
      await cell(sandbox)
      return sandbox
    }
    // The wait lets the pool refill, as it does between one user's requests.
    return b.time(10, createAndRun, { before: () => sleep(1000), after: (sandbox) => sandbox.kill() })
  })
  const cold = kept(async (b) => {
    const sandbox = await b.sandbox({ sdk: Sandbox })
    async function startAndRun() {
      const context = await sandbox.createCodeContext()
      await cell(sandbox, { context })
      return context
    }
    return b.time(5, startAndRun, { after: (context) => sandbox.removeCodeContext(context) })
  })
  async function share(b) {
    const coldSamples = (await cold(b)).toSorted((x, y) => x - y)
    return (await primed(b)).map((ms) => (100 * ms) / coldSamples[coldSamples.length >> 1])
  }
  return [
    { name: `create to first ${name}`, run: primed },
    { name: `cold kernel to first ${name}`, run: cold },
    { name: `first ${name}, create over cold`, unit: '%', target: 20, run: share },
  ]
}

function roundTripRow(language, code) {
  return {
    name: `one cell's round trip, ${language}`,
    floor: true,
    async run(b) {
      const sandbox = await b.sandbox({ sdk: Sandbox })
      return b.time(100, async () => assert.equal((await sandbox.runCode(code, { language })).error, undefined))
    },
  }
}

const printedMiB = 32

export default [
  ...firstCellRows('result', sum),
  ...firstCellRows('pandas plot', plot),
  ...Object.entries({ python: '1 + 1', javascript: '1 + 1', typescript: '1 + (1 as number)', bash: 'echo hi' }).map(
    ([language, code]) => roundTripRow(language, code),
  ),
  {
    name: `a cell that prints ${printedMiB} MiB`,
    amount: printedMiB,
    unit: 'MiB/s',
    async run(b) {
      const sandbox = await b.sandbox({ sdk: Sandbox })
      return b.time(5, async () => {
        const { logs } = await sandbox.runCode(`print(("x" * 63 + "\\n") * ${printedMiB << 14}, end="")`)
        assert.equal(logs.stdout.join('').length, printedMiB << 20)
      })
    },
  },
]
