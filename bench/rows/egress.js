// Each row runs one client in a sandbox, and then on the host, against the hosts
// of test/internet. The client times itself and prints seconds.
import { host, sh } from '../../test/js/helpers.js'

const web = '203.0.113.10'
const dnsServer = '203.0.113.53'
const mebibytes = 128

const rule = { rules: { 'web.test': [{ transform: { headers: { 'X-Key': 'value' } } }] } }

function row(name, script, { network, ...more } = {}) {
  // The first sample warms up.
  const samples = (output) => output.trim().split('\n').slice(1).map((seconds) => 1000 * seconds)
  return {
    name,
    run: async (b) => samples(await sh(await b.sandbox({ network }), script, { timeoutMs: 0 })),
    host: async () => samples(await host('env', `CURL_CA_BUNDLE=${process.env.INTERNET_CA}`, 'bash', '-c', script)),
    ...more,
  }
}

const python = (count, work) => `python3 -c '
import socket, time
for _ in range(${count + 1}):
    start = time.perf_counter()
    ${work}
    print(time.perf_counter() - start)'`

const curl = (count, args) =>
  `for i in $(seq 0 ${count}); do curl -sSf -o /dev/null -w '%{time_total}\\n' --noproxy '*' ` +
  `--resolve web.test:80:${web} --resolve web.test:443:${web} ${args} || exit; done`

const query = 'bytes.fromhex("000101000001000000000000" "03776562" "0474657374" "00" "00010001")'
const download = `s = socket.create_connection(("${web}", 80)); s.send(b"GET /mib/${mebibytes} HTTP/1.0\\r\\n\\r\\n")
    buffer = bytearray(1 << 20); assert sum(iter(lambda: s.recv_into(buffer), 0)) > ${mebibytes} << 20`
const upload = `s = socket.create_connection(("${web}", 80)); buffer = bytes(1 << 20)
    s.send(b"PUT /count HTTP/1.0\\r\\nContent-Length: ${mebibytes << 20}\\r\\n\\r\\n")
    for _ in range(${mebibytes}): s.sendall(buffer)
    assert b" 200 " in s.recv(512)`
const rate = { amount: mebibytes, unit: 'MiB/s' }

export default [
  row('connect and echo a byte', python(500, `with socket.create_connection(("${web}", 7)) as s: s.send(b"x"); assert s.recv(1)`)),
  row('DNS query', python(500, `with socket.socket(type=socket.SOCK_DGRAM) as s: s.sendto(${query}, ("${dnsServer}", 53)); s.recv(512)`)),
  row('download in 1 MiB reads', python(5, download), rate),
  row('upload in 1 MiB writes', python(5, upload), rate),
  row('curl: HTTPS request on a new connection', curl(30, 'https://web.test')),
  row('curl: the same under a header rule', curl(30, 'https://web.test'), { network: rule }),
  row('curl: HTTP download', curl(5, `http://web.test/mib/${mebibytes}`), rate),
  row('curl: HTTP upload', `f=$(mktemp); trap 'rm $f' EXIT; truncate -s ${mebibytes}M $f; ${curl(5, '-T $f http://web.test/count')}`, rate),
  row('curl: HTTPS download', curl(5, `https://web.test/mib/${mebibytes}`), rate),
  row('curl: HTTPS download under a header rule', curl(5, `https://web.test/mib/${mebibytes}`), { ...rate, network: rule }),
]
