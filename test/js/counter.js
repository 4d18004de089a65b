import { eventually, sh } from './helpers.js'

const server = `
import http.server, itertools
count = itertools.count(1)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(next(count)).encode())
http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
`

/** Starts a threaded server that counts requests in its memory, takes its first count, and returns its pid. */
export async function startCounter(sandbox) {
  const command = await sandbox.commands.run(`exec python -c '${server}' 2>/dev/null`, { background: true, timeoutMs: 0 })
  await command.disconnect()
  await eventually(() => count(sandbox))
  return command.pid
}

export async function count(sandbox) {
  return Number(await sh(sandbox, 'curl -fsS localhost:8000'))
}

export async function pids(sandbox) {
  return (await sandbox.commands.list()).map((process) => process.pid)
}
