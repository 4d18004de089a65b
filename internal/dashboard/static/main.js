// The frame around every page.
import { get } from './api.js'
import { Icon } from './icons.js'
import { useLive } from './live.js'
import { Keys } from './pages/keys.js'
import { Login } from './pages/login.js'
import { Nodes } from './pages/nodes.js'
import { Sandbox } from './pages/sandbox.js'
import { Sandboxes } from './pages/sandboxes.js'
import { Snapshots } from './pages/snapshots.js'
import { Template, Templates } from './pages/templates.js'
import { Volume, Volumes } from './pages/volumes.js'
import { Empty, Problem } from './parts.js'
import { useRoute } from './route.js'
import { session, signOut, switchTeam } from './session.js'
import { html, render, useErrorBoundary } from './view.js'

const sections = [
  { name: 'sandboxes', all: Sandboxes, one: Sandbox },
  { name: 'templates', all: Templates, one: Template },
  { name: 'snapshots', all: Snapshots },
  { name: 'volumes', all: Volumes, one: Volume },
  { name: 'keys', all: Keys, admin: true },
  { name: 'nodes', all: Nodes, admin: true },
].filter((section) => session?.admin || !section.admin)

function App() {
  const { parts: [name = 'sandboxes', id, tab], query } = useRoute()
  const section = sections.find((section) => section.name === name)
  const page = (id ? section?.one : section?.all) ?? Missing
  return html`
    <aside>
      <a class="brand" href="#/sandboxes"><img src="icon.svg" alt="" />Hutch</a>
      <nav>
        ${sections.map((each) => html`<a href="#/${each.name}" aria-current=${each === section ? 'page' : null}>
          <${Icon} name=${each.name} />${each.name[0].toUpperCase() + each.name.slice(1)}
        </a>`)}
      </nav>
      <div class="account">
        <span class="faint">${session.admin ? 'Admin, in team' : 'Team'}</span>
        ${session.admin ? html`<${TeamPicker} />` : html`<strong>${session.team}</strong>`}
        <button class="quiet" onClick=${signOut}>Sign out</button>
      </div>
    </aside>
    <main><${Contained} key="${name}/${id}"><${page} id=${id} tab=${tab} query=${query} /><//></main>
  `
}

/** Keeps the frame usable when a page cannot be drawn. */
function Contained({ children }) {
  const [error] = useErrorBoundary(reportError)
  return error ? html`<${Problem} error=${error} />` : children
}

function TeamPicker() {
  const { data: teams = [{ name: session.team }] } = useLive((signal) => get('/admin/teams', {}, signal), [], Infinity)
  return html`<select aria-label="Team" value=${session.team} onChange=${(event) => switchTeam(event.target.value)}>
    ${teams.map(({ name }) => html`<option key=${name} value=${name}>${name}</option>`)}
  </select>`
}

const Missing = () => html`<${Empty} title="There is no such page">Keys and nodes need the admin token.<//>`

render(html`<${session ? App : Login} />`, document.body.appendChild(Object.assign(document.createElement('div'), { className: 'app' })))
