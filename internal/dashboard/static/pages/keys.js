import { change, get, path } from '../api.js'
import { ask } from '../dialog.js'
import { duration, legible } from '../format.js'
import { useLive } from '../live.js'
import { Button, Empty, Heading, LiveTable, When } from '../parts.js'
import { session } from '../session.js'
import { html } from '../view.js'

const create = () => ask({
  title: `New key for ${session.team}`,
  fields: [{ label: 'What it is for', name: 'name', maxLength: 128 }],
  verb: 'Create',
  async run({ name }) {
    const { key } = await change('POST', path`/admin/teams/${session.team}/keys`, { name })
    ask({
      title: 'Copy the key now',
      text: 'The server keeps only a hash, so it cannot be shown again.',
      fields: [{ label: 'API key', class: 'mono', value: key, readOnly: true, onFocus: (event) => event.target.select() }],
    })
  },
})

const revoke = ({ id, hint }) => ask({
  title: 'Revoke this key?',
  text: `Programs that use ${hint}… are refused from now on. Their sandboxes go on running.`,
  verb: 'Revoke',
  danger: true,
  run: () => change('DELETE', path`/admin/keys/${id}`),
})

function describeQuota({ maxRunning, maxTotal, maxLifetime }) {
  const limits = [maxRunning && `${maxRunning} running sandboxes`, maxTotal && `${maxTotal} sandboxes in all`, maxLifetime && `${duration(maxLifetime)} a run`]
  return limits.some(Boolean) ? `is limited to ${limits.filter(Boolean).join(', ')}` : 'has no quota'
}

export function Keys() {
  const live = useLive((signal) => get(path`/admin/teams/${session.team}/keys`, {}, signal), [])
  const { data: teams } = useLive((signal) => get('/admin/teams', {}, signal), [], Infinity)
  const team = teams?.find(({ name }) => name === session.team)
  const columns = {
    Key: ({ hint }) => html`<span class="mono">${hint}…</span>`,
    Name: ({ name }) => html`<span class="clip">${legible(name)}</span>`,
    Created: ({ createdAt }) => html`<${When} time=${createdAt} />`,
    Actions: (key) => html`<${Button} kind="quiet danger" icon="remove" onClick=${() => revoke(key)}>Revoke<//>`,
  }
  return html`
    <${Heading} title="Keys" note=${team ? `The team ${team.name} ${describeQuota(team.quota)}.` : '…'}>
      <${Button} kind="primary" icon="add" onClick=${create}>New key<//>
    <//>
    <${LiveTable} live=${live} id="id" columns=${columns} empty=${html`<${Empty} title="This team has no key" />`} />
  `
}
