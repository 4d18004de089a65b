// A coding agent's loop: clone, edit, test, fork to try two fixes, keep one.
import { readFile } from 'node:fs/promises'
import { CommandExitError, Sandbox } from 'e2b'

const cwd = '/home/user/project'

// An agent would get the new test and the fixes from a model.
const newTest = 'assert median([4, 1, 2, 3]) == 2.5, "even count"\n'
const fixes = {
  'take the lower value': 'return ordered[(len(ordered) - 1) // 2]',
  'average the middle pair': 'return (ordered[middle] + ordered[~middle]) / 2',
}

/** Makes a repository in the sandbox, so that the example needs no network. */
async function makeOrigin(sandbox) {
  for (const name of ['stats.py', 'test_stats.py']) {
    await sandbox.files.write(`origin/${name}`, await readFile(new URL(`project/${name}`, import.meta.url), 'utf8'))
  }
  await sandbox.commands.run(`git config --global user.name Agent && git config --global user.email agent@example.com &&
    cd origin && git init -q && git add . && git commit -qm 'Add median'`)
  return '/home/user/origin'
}

async function edit(sandbox, name, change) {
  await sandbox.files.write(`${cwd}/${name}`, change(await sandbox.files.read(`${cwd}/${name}`)))
}

async function passes(sandbox, label) {
  try {
    await sandbox.commands.run('python -B test_stats.py', { cwd })
    console.log(`${label}: tests pass`)
    return true
  } catch (error) {
    if (!(error instanceof CommandExitError)) throw error
    console.log(`${label}: ${error.stderr.trim().split('\n').at(-1)}`)
    return false
  }
}

const sandbox = await Sandbox.create()
let forks = []
try {
  await sandbox.commands.run(`git clone ${await makeOrigin(sandbox)} ${cwd}`)
  await edit(sandbox, 'test_stats.py', (text) => text + newTest)
  await passes(sandbox, 'with the new test')

  // Each fork has the sandbox's files, memory and processes. One that failed to start is an Error.
  forks = await sandbox.fork({ count: Object.keys(fixes).length })
  const passed = await Promise.all(
    Object.entries(fixes).map(async ([label, line], i) => {
      if (forks[i] instanceof Error) throw forks[i]
      await edit(forks[i], 'stats.py', (text) => text.replace('return ordered[middle]', line))
      return passes(forks[i], label)
    }),
  )

  const kept = forks[passed.indexOf(true)]
  if (!kept) throw new Error('no fix passes the tests')
  const { stdout } = await kept.commands.run("git commit -qam 'Fix the median of an even count' && git show", { cwd })
  console.log(stdout)
} finally {
  await Promise.all([sandbox, ...forks].filter((each) => each instanceof Sandbox).map((each) => each.kill()))
}
