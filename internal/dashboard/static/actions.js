// What the buttons for a sandbox do.
import { change, path } from './api.js'
import { ask, notify } from './dialog.js'
import { plural } from './format.js'
import { thenRefresh } from './parts.js'
import { go } from './route.js'

const minutes = { label: 'Minutes until it times out', name: 'minutes', type: 'number', min: 1, defaultValue: 30, required: true }
const timeout = (values) => 60 * Number(values.minutes)

export const create = (template = 'base') => ask({
  title: 'New sandbox',
  text: 'When it times out it is paused, so nothing in it is lost.',
  fields: [{ label: 'Template or snapshot', name: 'templateID', defaultValue: template, required: true }, minutes],
  verb: 'Create',
  async run(values) {
    const made = await change('POST', '/v2/sandboxes', { templateID: values.templateID.trim(), timeout: timeout(values), autoPause: true })
    go('sandboxes', made.sandboxID)
  },
})

export const pause = ({ sandboxID }) => thenRefresh(() => change('POST', path`/sandboxes/${sandboxID}/pause`, {}))()

const atTimeout = ({ lifecycle }) => (lifecycle.onTimeout === 'kill' ? 'killed, and its files and memory are lost' : 'paused')

export const resume = (sandbox) => ask({
  title: 'Resume this sandbox',
  text: `When it times out it is ${atTimeout(sandbox)}.`,
  fields: [minutes],
  verb: 'Resume',
  run: (values) => change('POST', path`/sandboxes/${sandbox.sandboxID}/resume`, { timeout: timeout(values) }),
})

export const fork = ({ sandboxID }) => ask({
  title: 'Fork this sandbox',
  text: 'Each copy starts with its files, memory and processes.',
  fields: [{ label: 'Copies', name: 'count', type: 'number', min: 1, defaultValue: 1, required: true }, { ...minutes, label: 'Minutes until they time out' }],
  verb: 'Fork',
  async run(values) {
    const results = await change('POST', path`/sandboxes/${sandboxID}/fork`, { count: Number(values.count), timeout: timeout(values) })
    const made = results.filter((result) => result.sandbox)
    const failure = results.find((result) => result.error)?.error.message
    if (made.length === 0) throw new Error(failure)
    if (failure) notify(`Made ${made.length} of ${results.length} forks: ${failure}`, 'bad')
    else notify(`Made ${plural(made.length, 'fork')}.`)
    if (made.length === 1) go('sandboxes', made[0].sandbox.sandboxID)
    else go('sandboxes')
  },
})

export const snapshot = ({ sandboxID }) => ask({
  title: 'Take a snapshot',
  text: 'New sandboxes can start from it, with these files, memory and processes. This one goes on running.',
  fields: [{ label: 'Name (optional)', name: 'name' }],
  verb: 'Take snapshot',
  async run({ name }) {
    const { snapshotID } = await change('POST', path`/sandboxes/${sandboxID}/snapshots`, { name: name.trim() })
    notify(`Saved the snapshot ${snapshotID}.`)
  },
})

export const kill = ({ sandboxID }) => ask({
  title: 'Kill this sandbox?',
  text: `The files and memory of ${sandboxID} are removed for good. Its snapshots and volumes stay.`,
  verb: 'Kill',
  danger: true,
  async run() {
    await change('DELETE', path`/sandboxes/${sandboxID}`)
    go('sandboxes')
  },
})

export const removeTemplate = (noun, name, id) => ask({
  title: `Delete this ${noun}?`,
  text: `${name} is removed for good, with all its tags.`,
  verb: 'Delete',
  danger: true,
  async run() {
    await change('DELETE', path`/templates/${id}`)
    go(`${noun}s`)
  },
})
