import { create, removeTemplate } from '../actions.js'
import { get, path } from '../api.js'
import { plain, size } from '../format.js'
import { useLive, useLivePages } from '../live.js'
import { Lines } from '../panels/log.js'
import { Badge, Button, Empty, Heading, LiveTable, Loaded, Problem, When } from '../parts.js'
import { link } from '../route.js'
import { html } from '../view.js'

const nameOf = ({ aliases, templateID }) => aliases[0] ?? templateID

export function Templates() {
  const columns = {
    Template: (template) => html`<a class="clip" href=${link(['templates', template.templateID])}>${nameOf(template)}</a>`,
    Status: ({ buildStatus }) => html`<${Badge} state=${buildStatus} />`,
    Size: size,
    Builds: ({ buildCount }) => buildCount,
    'Usable by': (template) => (template.public ? 'Every team' : 'This team'),
    Updated: ({ updatedAt }) => html`<${When} time=${updatedAt} />`,
  }
  const empty = html`<${Empty} title="This team has built no template"><span>Build one with <code>Template.build()</code>.</span><//>`
  return html`
    <${Heading} title="Templates" note="Besides these, every team has the built-in base and code-interpreter-v1." />
    <${LiveTable} live=${useLivePages('/v2/templates')} id="templateID" columns=${columns} empty=${empty} />
  `
}

export function Template({ id, tab: buildID }) {
  const live = useLive(async (signal) => {
    const [template, tags] = await Promise.all([get(path`/templates/${id}`, {}, signal), get(path`/templates/${id}/tags`, {}, signal)])
    return { ...template, tags }
  }, [])
  return html`<${Loaded} live=${live}>${(template) => {
    const shown = buildID ?? template.builds[0]?.buildID
    return html`
      <${Heading} parent="Templates" title=${nameOf(template)} note=${id}>
        <${Button} icon="add" onClick=${() => create(nameOf(template))}>New sandbox<//>
        <${Button} icon="remove" kind="danger" onClick=${() => removeTemplate('template', nameOf(template), id)}>Delete<//>
      <//>
      <div class="builds fill">
        <nav class="card" aria-label="Builds">
          ${template.builds.map((build) => html`<a key=${build.buildID} href=${link(['templates', id, build.buildID])} aria-current=${build.buildID === shown ? 'page' : null}>
            <div class="row apart"><span class="mono">${build.buildID.slice(0, 8)}</span><${Badge} state=${build.status} /></div>
            <div class="row apart muted">
              <${When} time=${build.createdAt} />
              <div class="chips">${template.tags.filter((tag) => tag.buildID === build.buildID).map(({ tag }) => html`<span>${tag}</span>`)}</div>
            </div>
          </a>`)}
        </nav>
        <section class="card">${shown && html`<${BuildLog} key=${shown} templateID=${id} buildID=${shown} />`}</section>
      </div>
    `
  }}<//>`
}

function BuildLog({ templateID, buildID }) {
  const live = useLive(async (signal, previous) => {
    if (previous?.status === 'ready' || previous?.status === 'error') return previous
    const entries = [...(previous?.entries ?? [])]
    for (;;) {
      const build = await get(path`/templates/${templateID}/builds/${buildID}/status`, { logsOffset: entries.length }, signal)
      if (build.logEntries.length === 0) return { ...build, entries }
      entries.push(...build.logEntries)
    }
  }, [], 1000)
  return html`<${Loaded} live=${live}>${({ entries, reason }) => html`
    <${Problem} error=${reason && { message: `Step ${reason.step} failed: ${plain(reason.message)}` }} />
    <${Lines} entries=${entries} empty="This build has no log" />
  `}<//>`
}
