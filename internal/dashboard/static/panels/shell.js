// One shell in a guest, joined to an xterm.js terminal.
import { Refusal } from '../api.js'
import { fromBase64, toBase64 } from '../guest.js'

const script = 'command -v bash >/dev/null && exec bash -l; exec sh -l'
const env = { TERM: 'xterm-256color', COLORTERM: 'truecolor' }
const sighup = 1
const maxWrite = 32 << 10
const retryDelay = 1000

const newKey = () => toBase64(crypto.getRandomValues(new Uint8Array(18)))
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))

export class Shell {
  // With it a repeated call starts no second shell.
  key = newKey()
  pid = 0
  shown = 0
  unsent = []

  constructor(guest, user, screen) {
    Object.assign(this, { guest, user, screen })
    screen.onData((text) => this.type(new TextEncoder().encode(text)))
    screen.onBinary((text) => this.type(Uint8Array.from(text, (character) => character.charCodeAt(0))))
    screen.onResize(() => this.resize())
  }

  get size() {
    return { cols: this.screen.cols, rows: this.screen.rows }
  }

  call(method, message, options) {
    return this.guest.call(`ProcessService/${method}`, { process: { pid: this.pid }, ...message }, options)
  }

  /** Shows output until the shell ends or signal aborts, and carries on over a broken connection. */
  async follow(signal, report) {
    while (!signal.aborted && !this.ended) {
      try {
        await this.stream(signal, report)
      } catch (error) {
        this.connected = false
        if (signal.aborted) return
        // A status that is a name is the guest's own answer, which would not change.
        this.ended = error instanceof Refusal && typeof error.status === 'string' && error.status !== 'unavailable'
        report(this.ended ? error.message : 'Reconnecting…')
        await sleep(retryDelay)
      }
    }
  }

  async stream(signal, report) {
    const config = { program: 'sh', args: ['-c', script], env, user: this.user }
    const events = this.pid
      ? this.guest.stream('ProcessService/Attach', { process: { pid: this.pid }, from: { stdout: this.shown }, key: this.key }, signal)
      : this.guest.stream('ProcessService/Start', { config, terminal: this.size, key: this.key }, signal)
    for await (const { started, output, exit } of events) {
      if (started) {
        Object.assign(this, { pid: started.pid, connected: true })
        report(`Connected to process ${this.pid}`)
        this.resize()
        this.flush()
      } else if (output) {
        const data = fromBase64(output.data)
        this.shown += data.length
        // Waiting holds a flood back in the guest instead of in this page.
        await new Promise((resolve) => this.screen.write(data, resolve))
      } else if (exit) {
        this.ended = true
        report(exit.signal ? `The shell was ended by signal ${exit.signal}.` : `The shell exited with status ${exit.code ?? 0}.`)
      }
    }
  }

  type(bytes) {
    // What is typed into a dead connection must not run later, unseen.
    if (this.ended || (this.pid && !this.connected)) return
    for (const byte of bytes) this.unsent.push(byte)
    this.flush()
  }

  /** Sends one write at a time, which keeps the order. Its key makes it safe to repeat. */
  async flush() {
    if (this.sending) return
    this.sending = true
    while (this.connected && !this.ended && this.unsent.length > 0) {
      const write = { data: toBase64(this.unsent.splice(0, maxWrite)), key: newKey() }
      const attempt = () => this.call('WriteInput', write).then(() => true, () => false)
      while (!(await attempt()) && !this.ended) await sleep(retryDelay)
    }
    this.sending = false
  }

  resize() {
    if (this.connected) this.call('Resize', { size: this.size }).catch(() => {}) // The next attach repeats it.
  }

  hangUp() {
    if (this.pid && !this.ended) this.call('Signal', { signal: sighup }, { keepalive: true }).catch(() => {}) // Nobody is left to tell.
    this.ended = true
  }
}
