// Runs under ./cluster. Each test goes on from the one before.
import assert from 'node:assert/strict'
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { after, afterEach, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox, Template, Volume } from 'e2b'

const { HOST, WORK } = process.env
assert.ok(HOST && WORK, 'run this through make test-kubernetes')

// The SDK is given loopback, which leads to the Service as a load balancer would.
const url = 'http://localhost:3773'
let service
const balancer = createServer((client) => {
  const server = connect(3773, service)
  for (const [from, to] of [[client, server], [server, client]]) from.on('error', () => to.destroy()).unref().pipe(to)
}).listen(3773, '127.0.0.1')
after(() => balancer.close())
Object.assign(process.env, { E2B_API_URL: url, E2B_SANDBOX_URL: url, E2B_VOLUME_API_URL: url, E2B_DOMAIN: 'localhost:3773' })
const { eventually, host, sh } = await import('../js/helpers.js')

const run = (line) => host('bash', '-c', `set -o pipefail; ${line}`)
const hutch = (args) => run(`kubectl exec deploy/hutch-control -- hutch ${args}`)
const pods = async (component) => JSON.parse(await run(`kubectl get pods -l app.kubernetes.io/component=${component} -o json`)).items
const helm = (verb, settings = '') =>
  run(`helm ${verb} hutch deploy/chart --wait --timeout 10m --set image.repository=localhost/hutch,image.tag=latest,image.pullPolicy=Never \
    --set database.secret=database,bucket.secret=bucket --set-string 'bucket.url=s3://hutch?endpoint=http://${HOST}:8333' \
    --set url=${url},volumes.storageClass=shared,volumes.size=1Gi,node.hostPath=/var/lib/hutch \
    --set settings.pool-size=1,settings.volume-size-mib=64 ${settings}`)
const nodes = async () => JSON.parse(await hutch('nodes list --json'))
const bothReady = () => eventually(async () => assert.deepEqual((await nodes()).map((n) => n.state), ['ready', 'ready']))

afterEach((t) => {
  if (!t.passed) spawn('bash', ['-c', 'kubectl get pods; kubectl logs --prefix --tail 25 -l app.kubernetes.io/name=hutch'], { stdio: 'inherit' })
})

const create = (options) => Sandbox.create({ timeoutMs: 3_600_000, requestTimeoutMs: 300_000, ...options })
const held = []
let paused, volume

/** Leaves a value that is only in a process's memory, and returns a check of it. */
async function remember(sandbox) {
  await sh(sandbox, `python3 -c 'import http.server as h, secrets
word = secrets.token_hex().encode()
class Word(h.BaseHTTPRequestHandler):
    def do_GET(self): self.send_response(200); self.end_headers(); self.wfile.write(word)
h.HTTPServer(("", 8000), Word).serve_forever()' &>/dev/null &`)
  const word = await eventually(() => sh(sandbox, 'curl -fsS localhost:8000'))
  return async () => assert.equal(await sh(sandbox, 'curl -fsS localhost:8000'), word)
}

test('the chart names what is missing or misspelt', async () => {
  await assert.rejects(run('helm template hutch deploy/chart'), /set (image|bucket|database)\./)
  await assert.rejects(helm('install', '--set node.drainSecond=1'), /drainSecond/)
})

test('install', async () => {
  await run(`kubectl create secret generic database --from-literal url=postgres://hutch@${HOST}/postgres`)
  await run('kubectl create secret generic bucket --from-literal AWS_ACCESS_KEY_ID=hutch --from-literal AWS_SECRET_ACCESS_KEY=hutch-secret')
  const spec = { storageClassName: 'shared', accessModes: ['ReadWriteMany'], capacity: { storage: '1Gi' }, hostPath: { path: `${WORK}/volumes` } }
  execFileSync('kubectl', ['apply', '-f-'], { input: JSON.stringify({ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: 'shared' }, spec }) })
  // Nothing can be downloaded here, so the nodes are given the base image.
  for (const node of ['node1', 'node2']) {
    const dir = `${WORK}/${node}/var/lib/hutch`
    mkdirSync(dir)
    await run(`cp -al /var/cache/hutch ${dir}/images || cp -aT /var/cache/hutch ${dir}/images`)
  }
  await helm('install')

  service = await run('kubectl get service hutch -o jsonpath={.spec.clusterIP}')
  const exports = await hutch('env')
  assert.ok(exports.includes(`E2B_API_URL=${url}\n`), exports)
  process.env.E2B_API_KEY = exports.match(/E2B_API_KEY=(\w+)/)[1]
  await bothReady()
  await eventually(async () => assert.equal((await fetch(`${url}/health`)).status, 200), 600_000)
})

test('the SDK works through the Service', async () => {
  volume = await Volume.create('shared')
  for (const options of [{ volumeMounts: { '/data': volume } }, {}, {}]) {
    const sandbox = await create(options)
    held.push({ sandbox, check: await remember(sandbox) })
  }
  const [{ sandbox: mounting }, { sandbox }] = held
  await sh(mounting, 'echo before >/data/log')
  assert.equal(await volume.readFile('/log'), 'before\n')
  await sandbox.files.write('note', 'é')
  assert.equal(await sandbox.files.read('note'), 'é')
  assert.equal(await run(`curl -fsS -H 'Host: ${sandbox.getHost(8000)}' ${service}:3773`), await sh(sandbox, 'curl -fsS localhost:8000'))

  await Template.build(Template().fromTemplate('base').runCmd('echo built >/home/user/built'), 'own')
  paused = { sandbox: await Sandbox.create('own', { requestTimeoutMs: 300_000 }) }
  assert.equal(await sh(paused.sandbox, 'cat built'), 'built')
  paused.check = await remember(paused.sandbox)
  await paused.sandbox.pause()
})

test('a sandbox cannot reach the cluster', async () => {
  // No route leaves these namespaces, and both hosts are the test's own.
  for (const target of [`${service}:3773/health`, `${HOST}:8333`]) {
    await assert.rejects(sh(held[1].sandbox, `curl -sS -m 20 ${target}`), /exit status/)
  }
})

test('control gives the metric to scale on', async () => {
  const [pod] = await pods('control')
  assert.match(await run(`curl -fsS ${pod.status.podIP}:9773/metrics`), /^hutch_nodes_wanted [1-9]/m)
})

/** Runs commands without a break until `change` has replaced every pod of a component. */
async function underLoad(component, change) {
  const before = (await pods(component)).map((pod) => pod.metadata.uid)
  let changing = true
  const load = Promise.all(held.map(async ({ check }) => {
    for (; changing; await sleep(1000)) await check()
  }))
  const replace = async () => {
    await change()
    await eventually(async () => assert.ok(!(await pods(component)).some((pod) => before.includes(pod.metadata.uid))))
  }
  await Promise.all([load, replace().finally(() => (changing = false))])
  for (const { check } of held) await check()
}

test('a rolling restart of the nodes loses no sandbox, request or output', async () => {
  const { sandbox } = held[1]
  const counter = await sandbox.commands.run('until [ -e stop ]; do echo $((++i)); sleep 0.2; done; echo end $i', { background: true, timeoutMs: 0 })
  await underLoad('node', () => run('kubectl rollout restart daemonset/hutch-node && kubectl rollout status daemonset/hutch-node --timeout 15m'))
  await sh(sandbox, 'touch stop')
  const lines = (await counter.wait()).stdout.trim().split('\n')
  assert.deepEqual(lines, [...lines.slice(1).map((_, i) => `${i + 1}`), `end ${lines.length - 1}`])

  await sh(held[0].sandbox, 'echo after >>/data/log')
  assert.equal(await volume.readFile('/log'), 'before\nafter\n')
})

test('an upgrade that turns on every option keeps the keys and the sandboxes', async () => {
  const options = '--set ingress.host=hutch.test,ingress.className=any,ingress.tlsSecret=tls,scaling.enabled=true,control.settings.max-upload-mib=2000000'
  await underLoad('control', () => helm('upgrade', options))
  assert.equal(await run('kubectl get ingress hutch -o jsonpath={..rules[*].host}'), 'hutch.test *.hutch.test')
  await eventually(async () => assert.deepEqual((await pods('seat')).map((pod) => pod.spec.nodeName).sort(), ['node1', 'node2']))
  await eventually(async () => assert.equal(await run('kubectl get pdb hutch-control -o jsonpath={.status.disruptionsAllowed}'), '1'))
  await paused.sandbox.connect({ requestTimeoutMs: 300_000 })
  await paused.check()
})

test('a backup of the cluster restores on one machine', async () => {
  const restore = spawn('bash', ['-c', `set -o pipefail; kubectl exec deploy/hutch-control -- hutch backup - | bin/hutch restore --data-dir ${WORK}/restored -`])
  let said = ''
  for (const output of [restore.stdout, restore.stderr]) output.on('data', (text) => (said += text))
  assert.equal((await once(restore, 'close'))[0], 0, said)
  assert.match(said, /Restored .*sandboxes: 4, .*volumes: 1/)
})

test('sandboxes and keys outlive an uninstall', async () => {
  await run('helm uninstall hutch')
  await eventually(async () => assert.deepEqual([...(await pods('node')), ...(await pods('control'))], []), 900_000)
  await helm('install')
  service = await run('kubectl get service hutch -o jsonpath={.spec.clusterIP}')
  await bothReady()
  for (const { check } of held) await eventually(check)
})
