import { send } from '../api.js'
import { Problem } from '../parts.js'
import { signIn } from '../session.js'
import { html, useState } from '../view.js'

const unknown = 'This is neither an API key of this server nor its admin token.'

async function identify(key) {
  if (!/^[!-~]+$/.test(key)) throw new Error(unknown)
  for (const [url, admin] of [['/teams', false], ['/admin/teams', true]]) {
    try {
      const teams = await (await send(url, { headers: { Authorization: `Bearer ${key}` } })).json()
      const team = teams.find(({ name }) => name === 'default') ?? teams[0]
      return { key, admin, team: team?.name ?? '' }
    } catch (error) {
      if (error.status !== 401) throw error
    }
  }
  throw new Error(unknown)
}

export function Login() {
  const [error, setError] = useState()
  function submit(event) {
    event.preventDefault()
    const form = new FormData(event.target)
    identify(form.get('key').trim()).then((who) => signIn(who, form.has('remember'))).catch(setError)
  }
  // Not a password field: a password manager would offer the key to sandboxes' pages too.
  return html`<form class="card login" onSubmit=${submit}>
    <h1 class="brand"><img src="icon.svg" alt="" />Hutch</h1>
    <label>API key or admin token
      <input name="key" class="secret" placeholder="e2b_…" autocomplete="off" autocapitalize="off" spellcheck=${false} required autofocus />
    </label>
    <label class="check"><input type="checkbox" name="remember" />Stay signed in on this browser</label>
    <${Problem} error=${error} />
    <button class="primary">Sign in</button>
    <p class="muted">On the server, <code>sudo hutch env</code> prints the first key, and <code>sudo hutch keys admin</code> the admin token.</p>
  </form>`
}
