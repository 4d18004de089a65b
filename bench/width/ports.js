// The SDKs only name a port's host, so curl calls it: through the gateway, or through `hutch forward`.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { startServer } from '../../test/js/ports.js'
import { largeLocalFile, MiB } from './files.js'

/** `request` gives the rest of curl's command line for an origin. */
function viaPort(usual, request, more) {
  return {
    usual,
    async setUp({ b, sandbox, id }) {
      await startServer(sandbox, '0.0.0.0:3000')
      const forward = spawn('hutch', ['forward', id, ':3000'], { stdio: ['ignore', 'pipe', 'inherit'] })
      b.after(() => forward.kill())
      const [line] = await once(forward.stdout, 'data', { signal: AbortSignal.timeout(60_000) })
      return { given: `${line}`.match(/127\S+/)[0] }
    },
    hutch: `curl -sSf ${request('$GIVEN')}`,
    curl: `curl -sSf -H "E2b-Sandbox-Id: $ID" -H 'E2b-Sandbox-Port: 3000' ${request('$E2B_SANDBOX_URL')}`,
    ...more,
  }
}

export default {
  'send N requests to a port': viaPort(30, (origin) => `"${origin}/hello?[1-$SIZE]" | grep -o hello | wc -l`),
  'open N connections to a port': viaPort(10, (origin) => `-H 'Connection: close' "${origin}/hello?[1-$SIZE]" | grep -o hello | wc -l`),
  'download N MiB from a port': viaPort(10, (origin) => `${origin}/bytes?mib=$SIZE -o /dev/null -w '%{size_download}'`, { each: MiB }),
  'upload N MiB to a port': viaPort(10, (origin) => `${origin}/discard -T data -w '%{size_upload}'`, { each: MiB, prepare: largeLocalFile }),
}
