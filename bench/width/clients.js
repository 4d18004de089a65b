// The interfaces that users call. `way` is the field of a job that a client needs, and
// `open` makes of it a function that does one round of a case and gives { ms, result }.
import { host, sh } from '../../test/js/helpers.js'
import { python } from './python.js'

export const envdHeaders = (sandbox) => [`E2b-Sandbox-Id: ${sandbox.sandboxId}`, 'E2b-Sandbox-Port: 49983', `X-Access-Token: ${sandbox.envdAccessToken}`]

export const inGuest = (script) => ({ sandbox, size }) => sh(sandbox, script, { envs: { SIZE: `${size}` } })

// `envd PATH ARGS...` is curl to the sandbox's own API.
const prelude = 'envd() { curl -sSf -H @- "$E2B_SANDBOX_URL$@" <<<$HEADERS; }; '

/** The script runs in the case's directory, with $ID, $SIZE and $GIVEN. */
export const onHost = (script) => ({ sandbox, id, size, dir, given = '' }) =>
  host('env', '-C', dir, `ID=${id}`, `SIZE=${size}`, `GIVEN=${given}`, `HEADERS=${envdHeaders(sandbox).join('\n')}`, 'bash', '-eo', 'pipefail', '-c', prelude + script)

export const timed = (work) => async (made) => {
  const start = performance.now()
  const result = await work(made)
  return { ms: performance.now() - start, result }
}

const script = (way) => timed(onHost(way))

export const clients = {
  JS: { way: 'js', open: timed },
  Python: { way: 'python', open: python('sync') },
  'async Python': { way: 'python', open: python('async') },
  hutch: { way: 'hutch', open: script },
  e2b: { way: 'e2b', open: script },
  grpcurl: { way: 'grpc', open: timed },
  'native grpcurl': { way: 'native', open: timed },
  // For what travels beside gRPC as plain HTTP.
  curl: { way: 'curl', open: script },
  // For what a sandbox's own programs do, whichever client starts them.
  'in the guest': { way: 'guest', open: (way) => timed(inGuest(way)) },
}
