import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { closeSync, fsyncSync, openSync, rmSync, writeSync } from 'node:fs'
import { promisify } from 'node:util'

const run = promisify(execFile)

// `peerMs` is what the baseline took on the machine where the peer was measured.
export const baselines = {
  bash: {
    name: 'bash -c : from Node',
    peerMs: 2.6,
    run: (b) => b.time(200, () => run('bash', ['-c', ':'])),
  },
  runsc: {
    name: "runsc run of bash -l -c 'echo hi'",
    peerMs: 122,
    run(b) {
      const [program, ...args] = JSON.parse(process.env.RUNSC_RUN)
      return b.time(20, async () => assert.equal((await run(program, args)).stdout, 'hi\n'))
    },
  },
  fsync: {
    name: 'one fsync of 4 KiB',
    run(b) {
      const path = `${process.env.HUTCH_DATA_DIR}/../fsync`
      const file = openSync(path, 'w')
      b.after(() => rmSync(path))
      b.after(() => closeSync(file))
      return b.time(100, () => fsyncSync(file), { before: () => writeSync(file, Buffer.alloc(4096, 1)) })
    },
  },
}
