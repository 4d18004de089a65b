import { change, get, path, send } from '../api.js'
import { ask } from '../dialog.js'
import { useLive } from '../live.js'
import { Files, maxEntries } from '../panels/files.js'
import { Button, Empty, Heading, LiveTable, Loaded } from '../parts.js'
import { link } from '../route.js'
import { html } from '../view.js'

const create = () => ask({
  title: 'New volume',
  fields: [{ label: 'Name', name: 'name', required: true }],
  verb: 'Create',
  run: ({ name }) => change('POST', '/volumes', { name: name.trim() }),
})

const remove = ({ volumeID, name }) => ask({
  title: 'Delete this volume?',
  text: `${name} and all its files are removed for good.`,
  verb: 'Delete',
  danger: true,
  run: () => change('DELETE', path`/volumes/${volumeID}`),
})

export function Volumes() {
  const columns = {
    Volume: ({ volumeID, name }) => html`<a class="clip" href=${link(['volumes', volumeID])}>${name}</a>`,
    Id: ({ volumeID }) => html`<span class="mono muted">${volumeID}</span>`,
    Actions: (volume) => html`<${Button} kind="quiet danger" icon="remove" onClick=${() => remove(volume)}>Delete<//>`,
  }
  return html`
    <${Heading} title="Volumes" note="Files that outlive sandboxes, and that several can mount at once.">
      <${Button} kind="primary" icon="add" onClick=${create}>New volume<//>
    <//>
    <${LiveTable} live=${useLive((signal) => get('/volumes', {}, signal), [])} id="volumeID" columns=${columns} empty=${html`<${Empty} title="No volumes yet" />`} />
  `
}

function diskOf({ volumeID, token }) {
  const call = (what, query, options) => send(path`/volumecontent/${volumeID}/${what}`, { query, headers: { Authorization: `Bearer ${token}` }, ...options })
  const describe = (entry) => ({
    path: entry.path, directory: entry.type === 'directory', regular: entry.type === 'file', target: entry.target,
    size: entry.size, mode: entry.mode, owner: String(entry.uid), modified: entry.mtime,
  })
  return {
    stat: async (path, signal) => describe(await (await call('path', { path }, { signal })).json()),
    async list(path, signal) {
      const entries = await (await call('dir', { path }, { signal })).json()
      return { entries: entries.slice(0, maxEntries).map(describe), more: entries.length > maxEntries }
    },
    read: (path, signal) => call('file', { path }, { signal }),
    write: (path, body) => call('file', { path, force: true }, { method: 'PUT', body }),
  }
}

export function Volume({ id, query }) {
  const live = useLive((signal) => get(path`/volumes/${id}`, {}, signal), [], Infinity)
  return html`<${Loaded} live=${live}>${(volume) => html`
    <${Heading} parent="Volumes" title=${volume.name} note=${id} />
    <section class="card fill"><${Files} key=${query.path} disk=${diskOf(volume)} place=${['volumes', id]} path=${query.path ?? '/'} /></section>
  `}<//>`
}
