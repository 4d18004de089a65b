import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { measure } from './measure.js'

const run = promisify(execFile)

// `peerMs` is what the baseline took on the machine where the peer was measured.
export const baselines = {
  bash: {
    peerMs: 2.6,
    run: (b) => b.time(200, () => run('bash', ['-c', ':'])),
  },
  runsc: {
    peerMs: 122,
    run(b) {
      const [program, ...args] = JSON.parse(process.env.RUNSC_RUN)
      return b.time(20, async () => assert.equal((await run(program, args)).stdout, 'hi\n'))
    },
  },
}

/** Gives a baseline's median. It runs in a new process, because a large one is slow to fork. */
export async function timeApart(key) {
  // The server may still be clearing up after a row, which would loosen its target.
  await sleep(1000)
  return Number((await run(process.execPath, [fileURLToPath(import.meta.url), key])).stdout)
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.log((await measure(baselines[process.argv[2]].run)).median)
