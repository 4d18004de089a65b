import assert from 'node:assert/strict'
import { after, before, test } from 'node:test'
import { NotFoundError, Sandbox, Template, TimeoutError } from '@e2b/code-interpreter'
import { createSandbox, eventually, sh } from './helpers.js'

const patient = { timeoutMs: 600_000, requestTimeoutMs: 600_000 }

let shared
before(async () => (shared = await Sandbox.create({ ...patient, envs: { FROM_CREATE: 'zażółć' } })))
after(() => shared.kill())

/** Runs a cell that must succeed. */
async function run(code, { sandbox = shared, ...options } = {}) {
  const execution = await sandbox.runCode(code, { timeoutMs: 120_000, ...options })
  assert.equal(execution.error, undefined)
  return execution
}

const stdout = (execution) => execution.logs.stdout.join('')

/** Runs a cell and returns its value or, in bash, what it printed. */
async function value(code, options) {
  const execution = await run(code, options)
  return execution.text ?? stdout(execution).trim()
}

/** Leaves a cell that has printed something, as a timeout does. */
async function abandon(code, options) {
  await eventually(async () => {
    let begun = false
    const running = shared.runCode(code, { ...options, timeoutMs: 500, onStdout: () => (begun = true) })
    await assert.rejects(running, TimeoutError)
    assert.ok(begun)
  })
}

const languages = {
  python: {
    define: 'import os, sys, time\nkept = 41',
    read: 'kept + 1',
    env: (name) => `os.environ.get("${name}", "unset")`,
    print: 'print("out 😀"); print("err", file=sys.stderr)',
    waitFor: (path) => `print("first")\nwhile not os.path.exists("${path}"): time.sleep(0.02)\nprint("second")`,
    fail: ['1 / 0', 'ZeroDivisionError', 'division by zero'],
    stuck: ['print("in")\nwhile True: pass', 'print("in"); os.system("sleep 600"); time.sleep(600)'],
    die: 'os._exit(3)',
  },
  javascript: {
    define: 'import fs from "node:fs"\nconst kept = await Promise.resolve(41)',
    read: 'kept + 1',
    env: (name) => `process.env.${name} ?? "unset"`,
    print: 'console.log("out 😀"); console.error("err")',
    waitFor: (path) =>
      `console.log("first"); while (!fs.existsSync("${path}")) await new Promise((r) => setTimeout(r, 20)); console.log("second")`,
    fail: ['await Promise.reject(new RangeError("too far"))', 'RangeError', 'too far'],
    stuck: ['console.log("in"); for (;;);', 'console.log("in"); await new Promise(() => {})'],
    die: 'process.exit(3)',
  },
  bash: {
    define: 'kept=41',
    read: 'echo $((kept + 1))',
    env: (name) => `echo "\${${name}-unset}"`,
    print: 'echo "out 😀"; echo err >&2',
    waitFor: (path) => `echo first; until [ -e ${path} ]; do sleep 0.05; done; echo second`,
    fail: ['(exit 7)', 'ExitStatus', '7'],
    stuck: ['echo in; while :; do :; done', 'echo in; sleep 600'],
    die: 'exit 3',
  },
}

test('Python is up with pandas and matplotlib, and has run nothing', async () => {
  const execution = await run('import sys; [{"pandas", "matplotlib.pyplot"} <= set(sys.modules), "pd" in dir()]')
  assert.deepEqual([execution.results[0].json, execution.executionCount], [[true, false], 1])
})

for (const [language, cells] of Object.entries(languages)) {
  const options = { language }

  test(`${language} keeps variables, also over an error`, async () => {
    await run(cells.define, options)
    const { error } = await shared.runCode(cells.fail[0], options)
    assert.deepEqual([error.name, error.value], cells.fail.slice(1))
    assert.ok(error.traceback.includes(error.value) && !error.traceback.includes('\x1b'), error.traceback)
    assert.equal(await value(cells.read, options), '42')
  })

  test(`${language} streams output while the cell runs`, async () => {
    assert.deepEqual(Object.values((await run(cells.print, options)).logs).map((log) => log.join('')), ['out 😀\n', 'err\n'])
    const path = `/tmp/seen-${language}`
    const execution = await run(cells.waitFor(path), { language, onStdout: () => sh(shared, `touch ${path}`) })
    assert.deepEqual(execution.logs.stdout, ['first\n', 'second\n'])
  })

  test(`${language} sees the sandbox's environment, and a cell's own for that cell`, async () => {
    const envs = { FROM_CREATE: 'a "b" $c\nd', FOR_CELL: 'once' }
    assert.match(await value(cells.env('FROM_CREATE'), { language, envs }), /a "b" \$c(\n|\\n)d/)
    assert.equal(await value(cells.env('FOR_CELL'), { language, envs }), 'once')
    assert.equal(await value(cells.env('FOR_CELL'), options), 'unset')
    assert.equal(await value(cells.env('FROM_CREATE'), options), 'zażółć')
  })

  test(`a timeout interrupts ${language} and keeps its variables`, async () => {
    for (const code of cells.stuck) {
      await abandon(code, options)
      assert.equal(await value(cells.read, options), '42')
    }
  })
}

test('TypeScript has types, imports, top-level await and state', async () => {
  const options = { language: 'ts' }
  await run('import { join } from "node:path"\nenum Size { Small = 1 }\nconst sizes: Size[] = [await Promise.resolve(Size.Small)]', options)
  assert.deepEqual((await run('({ path: join("a", "b") as string, sizes })', options)).results[0].json, { path: 'a/b', sizes: [1] })
  assert.equal((await shared.runCode('const x: = 1', options)).error.name, 'SyntaxError')
})

test('TypeScript outlasts an interrupt, a fork and the death of esbuild', async (t) => {
  const sandbox = await createSandbox(t, { sdk: Sandbox })
  const next = async (from) => (await from.runCode('++(count as number)', { language: 'ts' })).text
  await sandbox.runCode('let count: number = 0', { language: 'ts' })
  await assert.rejects(sandbox.runCode('await new Promise<void>(() => {})', { language: 'ts', timeoutMs: 500 }), /timed out/)
  assert.equal(await next(sandbox), '1')
  const [copy] = await sandbox.fork({ timeoutMs: 600_000 })
  t.after(() => copy.kill())
  assert.equal(await next(copy), '2')
  assert.doesNotMatch(await sh(sandbox, 'pgrep -a esbuild && sudo kill $(pgrep esbuild)'), /--ping/)
  await eventually(async () => assert.equal(await next(sandbox), '2'))
})

test('JavaScript finds global packages, and shows rich results', async () => {
  await shared.files.write('/usr/local/lib/node_modules/bold/index.js', 'module.exports = (text) => `<b>${text}</b>`')
  const code = 'import bold from "bold"\n;({ [Symbol.for("Jupyter.display")]: () => ({ "text/html": bold(require("bold")("x")) }) })'
  assert.equal((await run(code, { language: 'js' })).results[0].html, '<b><b>x</b></b>')
})

test('large output arrives whole', async () => {
  assert.equal(stdout(await run('sys.stdout.write("ż😀\\n" * 500_000);')), 'ż😀\n'.repeat(500_000))
})

test('a plot comes as a PNG and a chart, and a frame as HTML and data', async () => {
  const { results } = await run('import pandas as pd\nframe = pd.DataFrame({"n": [3, 5]})\nframe.plot(title="N")\nframe')
  const [table, plot] = [true, false].map((main) => results.find((result) => result.isMainResult === main))
  assert.deepEqual(table.data, { n: [3, 5] })
  assert.match(table.html, /<table/)
  assert.equal(Buffer.from(plot.png, 'base64').toString('latin1', 1, 4), 'PNG')
  assert.deepEqual([plot.chart.type, plot.chart.title, plot.chart.elements], ['line', 'N', [{ label: 'n', points: [[0, 3], [1, 5]] }]])
})

test('contexts are listed, apart from each other, restarted and removed', async () => {
  const context = await shared.createCodeContext({ language: 'bash', cwd: '/tmp' })
  assert.deepEqual((await shared.listCodeContexts()).at(-1), { id: context.id, language: 'bash', cwd: '/tmp' })
  assert.equal(await value('echo "$PWD ${kept-none}"; own=1', { context }), '/tmp none')
  await shared.restartCodeContext(context)
  assert.equal(await value('echo "${own-none}"', { context }), 'none')
  await shared.removeCodeContext(context)
  await assert.rejects(shared.runCode('true', { context }), NotFoundError)
  await assert.rejects(shared.runCode('1', { language: 'cobol' }), /no kernel for the language "cobol"/)
})

test('running code takes the access token, and a caller outside the sandbox', async () => {
  const body = JSON.stringify({ code: 'open("/tmp/ran", "w")' })
  for (const token of [{}, { 'X-Access-Token': 'wrong' }]) {
    const headers = { 'E2b-Sandbox-Id': shared.sandboxId, 'E2b-Sandbox-Port': '49999', ...token }
    assert.equal((await fetch(`${process.env.E2B_SANDBOX_URL}/execute`, { method: 'POST', headers, body })).status, 401)
  }
  assert.match(await sh(shared, `curl -s -d '${body}' 127.0.0.1:49999/execute`), /no requests from inside/)
  assert.equal(await shared.files.exists('/tmp/ran'), false)
})

const draws = {
  python: 'import random, ssl, numpy; print(random.random(), numpy.random.rand(), ssl.RAND_bytes(8).hex())',
  javascript: 'var c = require("crypto"); console.log(Math.random(), c.randomBytes(8).toString("hex"), c.randomUUID(), c.randomInt(2 ** 47))',
  bash: 'echo $RANDOM$RANDOM$RANDOM',
}

async function assertOwnRandomNumbers(sandboxes, language) {
  const drawn = await Promise.all(sandboxes.map((sandbox) => value(draws[language], { sandbox, language })))
  const numbers = drawn.join(' ').split(' ')
  assert.equal(new Set(numbers).size, numbers.length, `${language}: ${drawn}`)
}

test('each sandbox draws its own random numbers', async (t) => {
  const sandboxes = await Promise.all([1, 2].map(() => createSandbox(t, { sdk: Sandbox })))
  await assertOwnRandomNumbers(sandboxes, 'python')
})

test('forks have the variables, and their own ids and random numbers', async (t) => {
  for (const [language, code] of Object.entries(draws)) await run(code, { language })
  const forks = await shared.fork({ count: 2, ...patient })
  t.after(() => Promise.all(forks.map((fork) => fork.kill())))
  for (const [language, cells] of Object.entries(languages)) {
    await assertOwnRandomNumbers([shared, ...forks], language)
    assert.equal(await value(cells.read, { sandbox: forks[0], language }), '42')
    assert.equal(await value(cells.env('E2B_SANDBOX_ID'), { sandbox: forks[1], language }), forks[1].sandboxId)
  }
})

test('a cell that runs during a fork goes on in the source, and is interrupted in the copy', async (t) => {
  let fork
  async function onStdout() {
    if (fork) return
    ;[fork] = await shared.fork(patient)
    t.after(() => fork.kill())
    await sh(shared, 'touch /tmp/forked')
  }
  await run(`ended = False\n${languages.python.waitFor('/tmp/forked')}\nended = True`, { onStdout })
  assert.deepEqual([await value('ended'), await value('ended', { sandbox: fork })], ['True', 'False'])
})

test('variables and a seed survive a pause, which interrupts a running cell', async () => {
  const expected = await value('random.seed(1); drawn = random.random(); random.seed(1); drawn')
  let paused
  await assert.rejects(shared.runCode('print("in"); time.sleep(600)', { ...patient, onStdout: () => void (paused = shared.pause(patient)) }))
  assert.ok(await paused)
  await shared.connect(patient)
  assert.equal(await value('random.random()'), expected)
  for (const [language, cells] of Object.entries(languages)) assert.equal(await value(cells.read, { language }), '42')
})

for (const [language, cells] of Object.entries(languages)) {
  test(`a ${language} kernel that dies gives an error and comes back`, async () => {
    const { error } = await shared.runCode(cells.die, { language })
    assert.equal(error.name, 'DeadKernelError')
    assert.match(error.value, /exit status 3/)
    await run(cells.define, { language })
    assert.equal(await value(cells.read, { language }), '42')
  })
}

test('the server comes back if it is killed', async () => {
  await shared.runCode('kill -9 $PPID', { language: 'bash' }).catch(() => {})
  assert.equal(await eventually(() => value('echo "$FROM_CREATE ${kept-none}"', { language: 'bash' })), 'zażółć none')
})

test('after a pause without memory the interpreter starts again', async () => {
  await run('kept=1', { language: 'bash' })
  await shared.pause({ mode: 'filesystem', ...patient })
  await shared.connect(patient)
  assert.equal(await value('echo "$FROM_CREATE ${kept-none}"', { language: 'bash' }), 'zażółć none')
})

test("a template's own Jupyter kernel is found by its language", async (t) => {
  const template = Template({ fileContextPath: import.meta.dirname })
    .fromTemplate('code-interpreter-v1')
    .copy('testdata/shout', '/usr/local/share/jupyter/kernels/loud-1')
  await Template.build(template, 'interpreter-shout')
  const sandbox = await createSandbox(t, { sdk: Sandbox, template: 'interpreter-shout' })
  assert.equal(await value('import sys; "pandas" in sys.modules', { sandbox }), 'True')
  const execution = await run('hello', { sandbox, language: 'shout' })
  assert.deepEqual([stdout(execution), execution.text], ['heard hello\n', 'HELLO'])
})
