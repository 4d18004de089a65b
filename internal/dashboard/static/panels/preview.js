// Shows and saves a guest's file. A blob's URL is of this origin, so its type is
// always chosen here, and is never one that can hold a script.
import { bytes, MiB } from '../format.js'
import { readUpTo } from '../guest.js'
import { useLive } from '../live.js'
import { Empty, Loaded } from '../parts.js'
import { html, useEffect, useMemo } from '../view.js'

const maxText = MiB / 4
const maxPicture = 16 * MiB
const picture = /\.(png|jpe?g|gif|webp)$/i
const saveTime = 60_000

const inertURL = (content) => URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }))

export async function download(disk, path, name) {
  const href = inertURL(await (await disk.read(path)).blob())
  Object.assign(document.createElement('a'), { href, download: name }).click()
  setTimeout(() => URL.revokeObjectURL(href), saveTime)
}

function Picture({ content }) {
  const url = useMemo(() => inertURL(content), [content])
  useEffect(() => () => URL.revokeObjectURL(url), [url])
  return html`<div class="scroll picture"><img src=${url} alt="The picture in this file" /></div>`
}

export function Preview({ disk, path }) {
  const isPicture = picture.test(path)
  const live = useLive(async (signal) => readUpTo(await disk.read(path, signal), isPicture ? maxPicture : maxText), [], Infinity)
  return html`<${Loaded} live=${live}>${({ bytes: content, more }) => {
    if (content.length === 0) return html`<${Empty} title="This file is empty" />`
    if (isPicture && !more) return html`<${Picture} content=${content} />`
    if (isPicture || content.includes(0)) return html`<${Empty} title="This file cannot be shown">Download it to open it.<//>`
    return html`
      <pre class="scroll" tabindex="0">${new TextDecoder().decode(content)}</pre>
      ${more && html`<footer class="muted">This is its first ${bytes(maxText)}.</footer>`}
    `
  }}<//>`
}
