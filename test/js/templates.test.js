import assert from 'node:assert/strict'
import { chmod, mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { BuildError, Sandbox, Template, waitForPort } from 'e2b'
import { api, createSandbox, host, sh } from './helpers.js'

/** Makes a build context from names and their content. */
async function context(t, files) {
  const dir = await mkdtemp(join(tmpdir(), 'hutch-context-'))
  t.after(() => rm(dir, { recursive: true }))
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(dir, name)), { recursive: true })
    await writeFile(join(dir, name), content)
  }
  return dir
}

async function build(template, name, options) {
  const logs = []
  const info = await Template.build(template, name, { ...options, onBuildLogs: (entry) => logs.push(entry.message) })
  return { ...info, logs }
}

test('every type of step', async (t) => {
  const dir = await context(t, { 'app/run.sh': '#!/bin/sh\necho ran', 'app/lib/é f.txt': 'deep', 'a.json': '1', 'b.json': '2' })
  await chmod(join(dir, 'app/run.sh'), 0o755)
  await symlink('run.sh', join(dir, 'app/link'))
  const { logs } = await build(
    Template({ fileContextPath: dir })
      .fromBaseImage()
      .setEnvs({ GREETING: 'hello', PATH: '/srv/app:$PATH', LITERAL: '$(id) `id`' })
      .setUser('maker')
      .setWorkdir('/srv')
      .copy('app', 'app')
      .copy('*.json', '/etc/conf/', { user: 'root', mode: 0o600 })
      .setWorkdir('app')
      .runCmd('echo "$GREETING from $(whoami) in $PWD" | tee made; sleep 1000 &')
      .runCmd('whoami >/by; rm /etc/issue; pgrep sleep >/left; true', { user: 'root' }),
    'js-steps',
    { cpuCount: 1, memoryMB: 512 },
  )
  assert.ok(logs.includes('hello from maker in /srv/app'), logs.join('\n'))

  const sandbox = await createSandbox(t, { template: 'js-steps', envs: { GREETING: 'overridden' } })
  assert.equal(await sh(sandbox, 'echo $(whoami) $PWD $GREETING "$LITERAL" $(./link) $(cat /by /left lib/*)'),
    'maker /srv/app overridden $(id) `id` ran root deep')
  assert.equal(await sh(sandbox, 'run.sh; stat -c "%U %a" run.sh /etc/conf/b.json; ls /etc/issue 2>/dev/null; true'), 'ran\nmaker 755\nroot 600')
  const { cpuCount, memoryMB } = await sandbox.getInfo()
  assert.deepEqual([cpuCount, memoryMB], [1, 512])
})

test('a rebuild redoes only what follows a change, and a failure keeps the last build', async (t) => {
  const recipe = (last, middle = (template) => template) =>
    middle(Template().fromBaseImage().runCmd('echo $RANDOM$RANDOM >first')).runCmd(last)
  const files = async () => (await sh(await createSandbox(t, { template: 'js-cache' }), 'cat first second')).split('\n')
  const random = 'echo $RANDOM$RANDOM >second'
  await build(recipe(random), 'js-cache')
  const [first, second] = await files()

  const { logs } = await build(recipe(random), 'js-cache')
  assert.equal(logs.filter((line) => line.startsWith('CACHED')).length, 3, logs.join('\n'))

  await assert.rejects(build(recipe('echo the reason >&2; exit 7'), 'js-cache'), (error) => {
    assert.ok(error instanceof BuildError)
    assert.match(error.message, /failed to run command .*exit status 7\nthe reason/)
    return true
  })
  assert.deepEqual(await files(), [first, second])

  await build(recipe(random, (template) => template.skipCache()), 'js-cache')
  const forced = await files()
  assert.equal(forced[0], first)
  assert.notEqual(forced[1], second)
})

test('a start command is up in every sandbox, and is inherited', async (t) => {
  await build(
    Template().fromBaseImage().runCmd('echo parent >index.html').setStartCmd('python3 -m http.server 8000', waitForPort(8000)),
    'js-server',
  )
  assert.equal(await sh(await createSandbox(t, { template: 'js-server' }), 'curl -s localhost:8000'), 'parent')

  await build(Template().fromTemplate('js-server').runCmd('echo child >>index.html'), 'js-child')
  assert.equal(await sh(await createSandbox(t, { template: 'js-child' }), 'curl -s localhost:8000'), 'parent\nchild')
})

test('failures name their cause', async () => {
  const base = () => Template().fromBaseImage()
  for (const [template, message] of [
    [base().setStartCmd('echo broken; exit 3', waitForPort(1)), /the start command .* failed: .*status 3\nbroken/],
    [base().runCmd('whoami', { user: 'root123' }), /failed to run command 'whoami': command failed: unauthenticated: invalid username: 'root123'/],
    [Template().fromTemplate('js-nowhere'), /"js-nowhere" was not found/],
    [Template().fromTemplate('desktop'), /not built into Hutch/],
  ]) {
    await assert.rejects(build(template, 'js-failing'), message)
  }
  await assert.rejects(Sandbox.create('js-failing'), /not found/)
  await assert.rejects(Sandbox.create('desktop'), /"desktop" is not built into Hutch/)
  await assert.rejects(Sandbox.create({ mcp: { duckduckgo: {} } }), /not built into Hutch/)
})

test('names and tags', async (t) => {
  const version = (text) => Template().fromBaseImage().setEnvs({ VERSION: text })
  const versionOf = async (template) => sh(await createSandbox(t, { template }), 'echo $VERSION')
  const one = await build(version('1'), 'js-tags:v1', { tags: ['stable'] })
  const two = await build(version('2'), 'js-tags')
  assert.equal(one.templateId, two.templateId)
  assert.deepEqual([await versionOf('js-tags:stable'), await versionOf('js-tags')], ['1', '2'])

  await Template.assignTags('js-tags:default', ['stable'])
  await Template.removeTags('js-tags', ['v1'])
  const tags = await Template.getTags(one.templateId)
  assert.deepEqual(tags.map(({ tag, buildId }) => [tag, buildId]), [['default', two.buildId], ['stable', two.buildId]])
  assert.deepEqual(await Promise.all(['js-tags', 'js-tags:v1', 'base', 'js-none'].map((name) => Template.exists(name))), [true, false, true, false])
  await assert.rejects(Template.removeTags('js-tags', ['default']), /cannot be removed/)
  await assert.rejects(Template.assignTags('js-tags', ['x:']), /is not a tag/)
  await assert.rejects(Template.assignTags('base', ['mine']), /not this team's own/)
  assert.equal((await api('DELETE', '/templates/js-tags')).status, 400)
})

test('the CLI builds a Dockerfile that Windows saved, lists it and deletes it', async (t) => {
  const lines = ['FROM e2bdev/base', 'ARG FILE=cli.txt', 'ENV WHO=${UNSET:-${FILE%.*}}', 'WORKDIR /app', 'COPY src/ ./', 'COPY . /private-context', 'RUN echo $WHO \\', '  built >out', '']
  const dir = await context(t, { Dockerfile: '\ufeff' + lines.join('\r\n'), 'src/notes.txt': 'a\r\nb' })
  await host('e2b', 'template', 'create', 'js-cli', '--path', dir)
  const sandbox = await createSandbox(t, { template: 'js-cli' })
  assert.equal(await sh(sandbox, 'whoami; cat out notes.txt'), 'user\ncli built\na\r\nb')
  assert.equal(await sh(sandbox, 'ls /private-context'), 'Dockerfile\nsrc')
  await sandbox.kill()

  assert.match(await host('e2b', 'template', 'list'), /js-cli/)
  await host('e2b', 'template', 'delete', 'js-cli', '--yes')
  assert.equal(await Template.exists('js-cli'), false)
})

test('a script with Windows line endings is named as the cause', async (t) => {
  const dir = await context(t, { 'setup.sh': '#!/bin/bash\r\necho hi\r\n' })
  const template = Template({ fileContextPath: dir }).fromBaseImage().copy('setup.sh', '.', { mode: 0o755 }).runCmd('./setup.sh')
  await assert.rejects(build(template, 'js-crlf'), /Windows line endings/)
})

test('base installs packages with no flags and no sudo', async (t) => {
  const sandbox = await createSandbox(t)
  await sandbox.files.write([
    { path: 'js/package.json', data: '{"name":"tool","version":"1.0.0","bin":{"tool":"tool.js"}}' },
    { path: 'js/tool.js', data: '#!/usr/bin/env node\nconsole.log("npm")' },
    // Debian has a package of this name, which pip must leave alone.
    { path: 'py/packaging.py', data: 'print("pip")' },
    { path: 'py/packaging-99.dist-info/METADATA', data: 'Metadata-Version: 2.1\nName: packaging\nVersion: 99\n' },
    { path: 'py/packaging-99.dist-info/WHEEL', data: 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' },
    { path: 'py/packaging-99.dist-info/RECORD', data: '' },
  ])
  const script = `(cd py; zip -qr ../packaging-99-py3-none-any.whl .); pip install -q ./*.whl; npm install -g --silent ./js
    python -c 'import packaging'; tool; sudo whoami 2>&1`
  assert.equal(await sh(sandbox, script, { timeoutMs: 300_000 }), 'pip\nnpm\nroot')
})
