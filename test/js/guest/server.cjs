// Runs in a sandbox, and beside it as a baseline: node server.cjs [https:]HOST:PORT...
const { createHash } = require('node:crypto')
const { readFileSync } = require('node:fs')
const { Readable } = require('node:stream')
const { WebSocketServer } = require('ws')

const mebibyte = Buffer.alloc(1 << 20, 'x')
let events

const routes = {
  '/hello': (request, response) => response.end('hello'),
  '/bytes'(request, response, query) {
    const count = Number(query.get('mib'))
    response.setHeader('Content-Length', count << 20)
    Readable.from(Array(count).fill(mebibyte)).pipe(response)
  },
  '/discard': (request, response) => request.resume().on('end', () => response.end()),
  async '/sha256'(request, response) {
    const hash = createHash('sha256')
    for await (const chunk of request) hash.update(chunk)
    response.end(hash.digest('hex'))
  },
  '/echo': (request, response) => request.pipe(response),
  '/events'(request, response) {
    events = response.writeHead(200, { 'Content-Type': 'text/event-stream' })
    events.write('data: open\n\n')
  },
  '/publish': (request, response, query) => events.write(`data: ${query.get('text')}\n\n`, () => response.end()),
  '/cut': (request, response) => response.write('part', () => request.socket.destroy()),
  '/garbage': (request) => request.socket.end('<script>not HTTP</script>\n\n'),
  '/page'(request, response) {
    response.writeHead(200, { 'Content-Type': 'text/html', 'Cache-Control': 'max-age=600' })
    response.end('<title>inert</title><script>document.title = `ran in ${origin}`</script>')
  },
}

function describe(request, response) {
  const { method, url, headers, socket } = request
  response.writeHead(200, ['Set-Cookie', 'a=1', 'Set-Cookie', 'b=2'])
  response.end(JSON.stringify({ method, url, headers, address: socket.localAddress, tls: socket.encrypted, pid: process.pid }))
}

function serve(request, response) {
  const [path, query] = request.url.split('?')
  const route = routes[path] ?? describe
  route(request, response, new URLSearchParams(query))
}

for (const address of process.argv.slice(2)) {
  const [, tls, host, port] = address.match(/^(https:)?(.*):(\d+)$/)
  const server = tls
    ? require('node:https').createServer({ key: readFileSync('key.pem'), cert: readFileSync('cert.pem') }, serve)
    : require('node:http').createServer(serve)
  new WebSocketServer({ server }).on('connection', (socket) => socket.on('message', (data) => socket.send(data)))
  server.listen({ host, port, ipv6Only: true }, () => console.log(server.address().port))
}
