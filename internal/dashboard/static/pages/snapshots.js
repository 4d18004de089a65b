import { create, removeTemplate } from '../actions.js'
import { useLivePages } from '../live.js'
import { Button, Empty, Heading, LiveTable } from '../parts.js'
import { html } from '../view.js'

export function Snapshots() {
  const columns = {
    Snapshot: ({ snapshotID }) => html`<span class="mono">${snapshotID}</span>`,
    Actions: ({ snapshotID }) => html`
      <${Button} kind="quiet" icon="add" onClick=${() => create(snapshotID)}>New sandbox<//>
      <${Button} kind="quiet danger" icon="remove" onClick=${() => removeTemplate('snapshot', snapshotID, snapshotID)}>Delete<//>
    `,
  }
  const empty = html`<${Empty} title="No snapshots yet">Take one on the page of a running sandbox.<//>`
  return html`
    <${Heading} title="Snapshots" note="Saved files and memory that new sandboxes can start from, newest first." />
    <${LiveTable} live=${useLivePages('/snapshots')} id="snapshotID" columns=${columns} empty=${empty} />
  `
}
