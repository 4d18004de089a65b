import { randomUUID } from 'node:crypto'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox, Template, waitForPort } from 'e2b'

/** Returns a function that builds a small web app. A new `first` or `last` misses the cache from that step on. */
async function webApp(b) {
  const dir = await mkdtemp(join(tmpdir(), 'hutch-bench-'))
  b.after(() => rm(dir, { recursive: true }))
  for (let i = 0; i < 200; i++) await writeFile(join(dir, `page${i}.html`), `<p>${i}</p>`.repeat(200))
  return (first, last) =>
    Template.build(
      Template({ fileContextPath: dir })
        .fromBaseImage()
        .runCmd(`echo ${first} >first`)
        .setWorkdir('/app')
        .copy('.', '.')
        .runCmd(`cat page*.html | gzip >all.gz; echo ${last} >last`)
        .setStartCmd('python3 -m http.server 8000', waitForPort(8000)),
      'bench-app',
    )
}

function row(name, versions, target) {
  return {
    name,
    target,
    async run(b) {
      const build = await webApp(b)
      return b.time(5, () => build(...versions()))
    },
  }
}

function timeCreate(b, template) {
  const create = async () => {
    const sandbox = await Sandbox.create(template)
    await sandbox.commands.run('echo hi')
    return sandbox
  }
  return b.time(40, create, { before: () => sleep(250), after: (sandbox) => sandbox.kill() })
}

export default [
  row('cold: 4 steps, 200 files and a start command', () => [randomUUID(), 1]),
  row('the last step changed', () => [1, randomUUID()]),
  row('unchanged', () => [1, 1], 1000),
  {
    name: 'a step that writes 100 MiB, so a whole new image',
    run: (b) => b.time(2, () => Template.build(Template().fromBaseImage().runCmd(`yes ${randomUUID()} | head -c 100M >large`), 'bench-large')),
  },
  {
    name: "create from it to the first command's result",
    async run(b) {
      await (await webApp(b))(1, 1)
      return timeCreate(b, 'bench-app')
    },
  },
  { name: 'the same from base, for comparison', run: (b) => timeCreate(b, 'base') },
]
