// The terminal tab. It stays mounted behind the other tabs and over a pause, so the shell lives on.
import { Button, Empty } from '../parts.js'
import { html, useEffect, useRef, useState } from '../view.js'
import { Shell } from './shell.js'

const theme = {
  background: '#131417', foreground: '#dcdee3', cursor: '#fb923c', selectionBackground: '#3b4252',
  red: '#f47067', green: '#6bc46d', yellow: '#e0b341', blue: '#6cb6ff', magenta: '#dcbdfb', cyan: '#56d4dd',
  brightRed: '#ff938a', brightGreen: '#8ddb8c', brightYellow: '#f2cc60', brightBlue: '#96d0ff', brightMagenta: '#eedcff', brightCyan: '#b3f0ff',
}

export function Terminal({ guest, running, hidden }) {
  const [wanted, setWanted] = useState()
  const open = (user) => async () => {
    const [xterm, fit] = await Promise.all([import('../lib/xterm.js'), import('../lib/xterm-fit.js')])
    setWanted({ user, libraries: { ...xterm, ...fit }, key: Date.now() })
  }
  const buttons = (kind) => html`<div class="row">
    <${Button} kind=${kind} icon="terminal" onClick=${open('')}>New shell<//>
    <${Button} kind=${kind} onClick=${open('root')}>New root shell<//>
  </div>`
  return html`<div class="terminal-tab" hidden=${hidden}>
    ${wanted
      ? html`<${Screen} ...${wanted} guest=${guest} running=${running} hidden=${hidden}>${buttons('quiet')}<//>`
      : html`<${Empty} title="Open a terminal">The shell ends when you leave this sandbox's page.${buttons('')}<//>`}
  </div>`
}

function Screen({ libraries, guest, user, running, hidden, children }) {
  const holder = useRef()
  const shell = useRef()
  const [status, setStatus] = useState('Connecting…')

  useEffect(() => {
    const element = holder.current
    const screen = new libraries.Terminal({ theme, fontFamily: getComputedStyle(element).fontFamily, fontSize: 13, lineHeight: 1.15, scrollback: 5000, minimumContrastRatio: 4.5 })
    const fit = new libraries.FitAddon()
    screen.loadAddon(fit)
    screen.open(element)
    fit.fit()
    const resizing = new ResizeObserver(() => element.clientHeight > 0 && fit.fit())
    resizing.observe(element)
    shell.current = new Shell(guest, user, screen)
    const hangUp = () => shell.current.hangUp()
    addEventListener('pagehide', hangUp)
    return () => {
      removeEventListener('pagehide', hangUp)
      hangUp()
      resizing.disconnect()
      screen.dispose()
    }
  }, [])
  useEffect(() => {
    const following = new AbortController()
    if (running) shell.current.follow(following.signal, setStatus)
    else if (!shell.current.ended) setStatus('Reconnecting…')
    return () => following.abort()
  }, [running])
  useEffect(() => {
    if (!hidden) shell.current.screen.focus()
  }, [hidden])

  return html`
    <div class="screen"><div ref=${holder} /></div>
    <div class="row apart status"><span class="muted">${status}</span>${children}</div>
  `
}
