// The jobs of width.js that need the hosts of test/internet.
import { rowsOf } from '../width/rows.js'

const web = '203.0.113.10'
const MiB = 1 << 20
const curl = `curl -sSf --resolve web.test:443:${web}`
const ruled = () => ({ network: { rules: { 'web.test': [{ transform: { headers: { 'X-Key': 'value' } } }] } } })
const download = (origin) => `${curl} -o /dev/null -w '%{size_download}' ${origin}/mib/$SIZE`

const repeat = (work) => `python3 -c '
import socket
def once(): ${work}
print(sum(once() for _ in range('$SIZE')))'`

export default rowsOf({
  'open N connections': {
    usual: 50,
    guest: repeat(`s = socket.create_connection(("${web}", 7)); s.send(b"x"); return len(s.recv(1))`),
  },
  'look up N names': { usual: 50, guest: repeat(`return socket.gethostbyname("web.test") == "${web}"`) },
  'download N MiB': { usual: 10, each: MiB, guest: download(`http://${web}`) },
  'upload N MiB': { usual: 10, each: MiB, prepare: 'truncate -s ${SIZE}M large', guest: `${curl} -T large http://${web}/count` },
  'send N requests under a header rule': { usual: 50, options: ruled, guest: `${curl} "https://web.test/[1-$SIZE]" | grep -c X-Key` },
  'download N MiB under a header rule': { usual: 5, each: MiB, options: ruled, guest: download('https://web.test') },
  // Refusals are the quickest way to fill a log. Repeats, and more than 100 at once, are only counted.
  'read N entries of a log': {
    usual: 10,
    options: () => ({ allowInternetAccess: false }),
    prepare: `! curl -sZ "http://${web}:[1-$SIZE]"`,
    hutch: 'hutch logs $ID | grep -c refused',
    e2b: 'e2b sandbox logs $ID | grep -c refused',
    curl: 'curl -sSf -H "X-API-Key: $E2B_API_KEY" $E2B_API_URL/v2/sandboxes/$ID/logs | grep -o refused | wc -l',
  },
})
