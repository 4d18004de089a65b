// Questions and notices, above the page.
import { refresh } from './live.js'
import { html, render, useLayoutEffect, useRef, useState } from './view.js'

const noticeTime = { good: 5000, bad: 12000 }
const notices = document.body.appendChild(Object.assign(document.createElement('div'), { className: 'notices', role: 'status' }))

export function notify(text, tone = 'good') {
  const notice = notices.appendChild(Object.assign(document.createElement('p'), { className: tone, textContent: text }))
  setTimeout(() => notice.remove(), noticeTime[tone])
}

/**
 * Opens a form. Each field is a label and the attributes of its input. run(values)
 * does the work, and if it fails the form stays open and says why. Without `run`
 * the form only tells.
 */
export function ask(question) {
  const holder = document.body.appendChild(document.createElement('div'))
  function remove() {
    render(null, holder)
    holder.remove()
  }
  render(html`<${Dialog} ...${question} onClose=${remove} />`, holder)
}

function Dialog({ title, text, fields = [], verb, danger, run, onClose }) {
  const dialog = useRef()
  const [{ busy, error }, setState] = useState({})
  useLayoutEffect(() => dialog.current.showModal(), [])
  const close = () => dialog.current?.close()
  async function submit(event) {
    event.preventDefault()
    setState({ busy: true })
    try {
      await run(Object.fromEntries(new FormData(event.target)))
      close()
    } catch (error) {
      if (dialog.current) setState({ error })
      else notify(error.message, 'bad')
    }
    refresh()
  }
  return html`<dialog ref=${dialog} onClose=${onClose} aria-label=${title}>
    <form onSubmit=${submit}>
      <h2>${title}</h2>
      ${text && html`<p class="muted">${text}</p>`}
      ${fields.map(({ label, ...input }) => html`<label>${label}<input autocomplete="off" spellcheck=${false} ...${input} /></label>`)}
      ${error && html`<p class="problem" role="alert">${error.message}</p>`}
      <div class="row end">
        <button type="button" onClick=${close}>${run && !busy ? 'Cancel' : 'Close'}</button>
        ${run && html`<button class=${danger ? 'primary danger' : 'primary'} disabled=${busy} aria-busy=${busy}>${verb}</button>`}
      </div>
    </form>
  </dialog>`
}
