// A web app's preview from a custom template, whose server is up in every new sandbox.
import { once } from 'node:events'
import { Sandbox, Template, defaultBuildLogger, waitForPort } from 'e2b'

const port = 3000

const template = Template({ fileContextPath: import.meta.dirname })
  .fromBaseImage()
  .setWorkdir('/home/user/app')
  .copy('app', '.')
  .setStartCmd('node server.mjs', waitForPort(port))
// Steps are cached, so a second run builds nothing.
await Template.build(template, 'web-preview', { onBuildLogs: defaultBuildLogger() })

/** Names the sandbox in headers, because Node, unlike a browser, may not resolve *.localhost. */
async function heading(sandbox) {
  const headers = { 'E2b-Sandbox-Id': sandbox.sandboxId, 'E2b-Sandbox-Port': String(port) }
  const page = await (await fetch(process.env.E2B_SANDBOX_URL, { headers })).text()
  return page.match(/<h1>(.*)<\/h1>/)[1]
}

const sandbox = await Sandbox.create('web-preview')
try {
  console.log(`Before the edit: ${await heading(sandbox)}`)
  const page = await sandbox.files.read('/home/user/app/index.html')
  await sandbox.files.write('/home/user/app/index.html', page.replace('the template', 'this sandbox'))
  console.log(`After the edit: ${await heading(sandbox)}`)

  console.log(`Preview: http://${sandbox.getHost(port)}`)
  if (process.stdin.isTTY) {
    console.log('Press Enter to stop.')
    await once(process.stdin, 'data')
    process.stdin.pause()
  }
} finally {
  await sandbox.kill()
}
