import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { FileNotFoundError, InvalidArgumentError, NotFoundError, TimeoutError } from 'e2b'
import { createSandbox, eventually, sh } from './helpers.js'

const shared = await createSandbox({ after })

/** Watches a new directory. `seen` gives the events since it was last called. */
async function watch(t, directory, { sandbox = shared, ...options } = {}) {
  await sandbox.files.makeDir(directory)
  const events = []
  let onExit
  const ended = new Promise((resolve) => (onExit = resolve))
  const handle = await sandbox.files.watchDir(directory, (event) => events.push(event), { timeoutMs: 0, onExit, ...options })
  t.after(() => handle.stop())
  let marks = 0
  async function seen() {
    const mark = `mark${marks++}`
    await sandbox.files.makeDir(`${directory}/${mark}`)
    await eventually(() => assert.ok(events.some((event) => event.name === mark)))
    return events.splice(0).filter((event) => event.name !== mark)
  }
  return { handle, ended, seen, lines: async () => (await seen()).map((event) => `${event.type} ${event.name}`) }
}

test('each kind of change is reported, and none below the directory', async (t) => {
  const { lines, handle, ended } = await watch(t, 'flat', { allowNetworkMounts: true })
  await sh(shared, 'cd flat; echo x >a; chmod 600 a; mv a b; rm b; mkdir sub; touch sub/unseen')
  assert.deepEqual(await lines(), ['create a', 'write a', 'chmod a', 'rename a', 'create b', 'remove b', 'create sub'])
  await handle.stop()
  assert.equal(await ended, undefined)
})

test('an upload looks like a plain write', async (t) => {
  const { lines } = await watch(t, 'uploads')
  await shared.files.write('uploads/small', 'x')
  await shared.files.write('uploads/large', 'x'.repeat(1e6))
  await shared.files.write('uploads/small', 'y')
  assert.deepEqual(await lines(), ['create small', 'write small', 'create large', 'write large', 'write small'])
})

test('events carry entries on request', async (t) => {
  const { seen } = await watch(t, 'entries', { includeEntry: true })
  await shared.files.write('entries/a', 'four')
  const { entry } = (await seen()).at(-1)
  assert.deepEqual([entry.path, entry.size, entry.owner], ['/home/user/entries/a', 4, 'user'])
  await shared.files.remove('entries/a')
  assert.deepEqual(await seen(), [{ name: 'a', type: 'remove', entry: undefined }])
})

test('a recursive watch misses nothing in new and moved directories', async (t) => {
  await shared.files.makeDir('deep/old/er')
  const { lines } = await watch(t, 'deep', { recursive: true })
  const created = async () => (await lines()).filter((line) => line.startsWith('create ')).map((line) => line.slice(7)).sort()
  await sh(shared, `cd deep; python -c '
import os
for i in range(60):
    os.makedirs(f"{i}/a/b")
    open(f"{i}/a/b/file", "w").close()
open("old/er/file", "w").close()'`)
  const expected = Array.from({ length: 60 }, (_, i) => [`${i}`, `${i}/a`, `${i}/a/b`, `${i}/a/b/file`]).flat()
  assert.deepEqual(await created(), [...expected, 'old/er/file'].sort())

  await sh(shared, 'mv deep/old deep/new; mv deep/0 away')
  assert.deepEqual(await created(), ['new', 'new/er', 'new/er/file'])
  await sh(shared, 'rm deep/new/er/file away/a/b/file')
  assert.deepEqual(await lines(), ['remove new/er/file'])
})

test('a watch needs a directory', async () => {
  await assert.rejects(shared.files.watchDir('missing', () => {}), FileNotFoundError)
  await assert.rejects(shared.files.watchDir('/etc/passwd', () => {}), InvalidArgumentError)
})

for (const [i, command] of ['rm -r dir', 'mv dir other', 'mv $PWD $PWD.old', 'cd dir; rmdir ../dir; sleep 600 &>/dev/null &'].entries()) {
  test(`a watch ends with not_found after: ${command}`, async (t) => {
    const { ended } = await watch(t, `lost${i}/dir`)
    await sh(shared, command, { cwd: `lost${i}` })
    const error = await ended
    assert.ok(error instanceof NotFoundError, error)
    assert.match(error.message, /deleted or moved/)
  })
}

test('a watch ends at its deadline', async (t) => {
  // On a loaded machine the deadline may pass before the watch is armed.
  const error = await watch(t, 'timed', { timeoutMs: 1000 }).then(({ ended }) => ended, (early) => early)
  assert.ok(error instanceof TimeoutError, error)
})

test('a watch outlasts a snapshot, and ends with an error on pause and on kill', async (t) => {
  const sandbox = await createSandbox(t)
  const first = await watch(t, 'w', { sandbox })
  const { snapshotId } = await sandbox.createSnapshot()
  t.after(() => sandbox.constructor.deleteSnapshot(snapshotId))
  await sandbox.files.makeDir('w/a')
  assert.deepEqual(await first.lines(), ['create a'])
  await sandbox.pause()
  assert.match((await first.ended).message, /killed or reached its end of life/)

  await sandbox.connect()
  const second = await watch(t, 'w', { sandbox })
  await sandbox.kill()
  assert.match((await second.ended).message, /killed or reached its end of life/)
  assert.equal(await sandbox.isRunning(), false)
  await assert.rejects(sandbox.files.read('x'), /was not found/)
})
