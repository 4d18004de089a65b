// A file browser, for a sandbox or a volume. A `disk` has stat, list, read and write.
import { ask, notify } from '../dialog.js'
import { bytes, legible, plural } from '../format.js'
import { Icon } from '../icons.js'
import { refresh, useLive } from '../live.js'
import { Button, Empty, Loaded, Table, When } from '../parts.js'
import { link } from '../route.js'
import { html, useRef, useState } from '../view.js'
import { download, Preview } from './preview.js'

export const maxEntries = 2000

const nameOf = (path) => path.split('/').at(-1)
const permissions = (mode) => [...'rwxrwxrwx'].map((letter, at) => (mode & (0o400 >> at) ? letter : '-')).join('')

async function load(disk, path, signal) {
  const entry = await disk.stat(path, signal)
  if (!entry.directory) return { entry }
  const { entries, more } = await disk.list(path, signal)
  return { entry, more, entries: entries.toSorted((a, b) => b.directory - a.directory) }
}

async function upload(disk, directory, files) {
  const pathOf = (file) => `${directory.replace(/\/$/, '')}/${file.name}`
  async function run() {
    for (const file of files) await disk.write(pathOf(file), file)
    notify(`Uploaded ${plural(files.length, 'file')}.`)
  }
  const isTaken = (file) => disk.stat(pathOf(file)).then(() => true, (error) => error.status !== 404)
  const taken = await Promise.all(files.map(isTaken))
  if (!taken.includes(true)) return run().finally(refresh)
  const names = files.filter((_, at) => taken[at]).map((file) => file.name)
  ask({ title: `Replace ${plural(names.length, 'file')}?`, text: names.join(', '), verb: 'Replace', danger: true, run })
}

export function Files({ disk, place, path, children }) {
  const live = useLive((signal) => load(disk, path, signal), [], Infinity)
  const picker = useRef()
  const [uploading, setUploading] = useState(false)
  const entry = live.data?.entry
  const to = (path) => link(place, { path })
  const steps = (entry?.path ?? path).split('/').filter(Boolean)

  async function onPick({ target }) {
    const files = [...target.files]
    target.value = ''
    setUploading(true)
    await upload(disk, entry.path, files).catch((error) => notify(error.message, 'bad'))
    setUploading(false)
  }
  const columns = {
    Name: ({ path, directory, target }) => html`<a class="row file" href=${to(path)}>
      <${Icon} name=${directory ? 'folder' : 'file'} /><span class="clip wide">${legible(nameOf(path))}</span>
      ${target && html`<span class="clip faint">→ ${legible(target)}</span>`}
    </a>`,
    Size: ({ regular, target, size }) => regular && !target && bytes(size),
    Mode: ({ mode }) => html`<span class="mono muted">${permissions(mode)}</span>`,
    Owner: ({ owner }) => html`<span class="clip">${legible(owner)}</span>`,
    Changed: ({ modified }) => modified && html`<${When} time=${modified} />`,
  }
  function content({ entry, entries, more }) {
    if (entry.regular) return html`<${Preview} disk=${disk} path=${entry.path} />`
    if (!entries) return html`<${Empty} title="This is neither a file nor a directory" />`
    return html`
      <${Table} rows=${entries} columns=${columns} empty=${html`<${Empty} title="This directory is empty" />`} />
      ${more && html`<footer class="muted">These are its first ${maxEntries} entries.</footer>`}
    `
  }
  return html`
    <div class="row toolbar">
      <nav class="steps grow mono" aria-label="Path">
        <a href=${to('/')} aria-label="Root">/</a>
        ${steps.map((step, at) => html`${at > 0 && '/'}<a href=${to(`/${steps.slice(0, at + 1).join('/')}`)}>${legible(step)}</a>`)}
      </nav>
      ${children}
      <${Button} onClick=${refresh}>Refresh<//>
      ${entry?.directory && html`<${Button} icon="upload" disabled=${uploading} aria-busy=${uploading} onClick=${() => picker.current.click()}>Upload<//>`}
      ${entry?.regular && html`<${Button} icon="download" onClick=${() => download(disk, entry.path, nameOf(entry.path))}>Download<//>`}
      <input type="file" multiple hidden ref=${picker} onChange=${onPick} />
    </div>
    <${Loaded} live=${live}>${content}<//>
  `
}

function diskOf(guest, user) {
  function describe({ path = '', type, target, size = 0, mode = 0, owner = '', modified }) {
    const kind = target?.type ?? type
    return { path, directory: kind === 'FILE_TYPE_DIRECTORY', regular: kind === 'FILE_TYPE_REGULAR', target: target?.path, size: Number(size), mode, owner, modified }
  }
  return {
    stat: async (path, signal) => describe((await guest.call('FileService/Stat', { path, user }, { signal })).entry),
    async list(path, signal) {
      const { entries, more } = await guest.list(path, user, maxEntries, signal)
      return { entries: entries.map(describe), more }
    },
    read: (path, signal) => guest.read(path, user, signal),
    write: (path, body) => guest.send('/v1/files', { method: 'PUT', query: { path, user }, body }),
  }
}

export function SandboxFiles({ id, guest, query: { path = '~' } }) {
  const [user, setUser] = useState('')
  return html`<${Files} key="${user}:${path}" disk=${diskOf(guest, user)} place=${['sandboxes', id, 'files']} path=${path}>
    <label class="check"><input type="checkbox" checked=${user === 'root'} onChange=${(event) => setUser(event.target.checked ? 'root' : '')} />As root</label>
  <//>`
}
