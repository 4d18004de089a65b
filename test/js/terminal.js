import assert from 'node:assert/strict'
import { eventually } from './helpers.js'

/** A PTY, with what it has shown since the last thing that was typed. */
export class Terminal {
  screen = ''
  #decoder = new TextDecoder()
  #options = { timeoutMs: 0, onData: (data) => (this.screen += this.#decoder.decode(data, { stream: true })) }

  constructor(sandbox) {
    this.sandbox = sandbox
  }

  /** Returns once the shell shows its prompt. */
  static async create(sandbox, options) {
    const terminal = new Terminal(sandbox)
    terminal.handle = await sandbox.pty.create({ cols: 80, rows: 24, ...terminal.#options, ...options })
    await terminal.shows(/[$#] $/)
    return terminal
  }

  static async connect(sandbox, pid) {
    const terminal = new Terminal(sandbox)
    terminal.handle = await sandbox.pty.connect(pid, terminal.#options)
    return terminal
  }

  get pid() {
    return this.handle.pid
  }

  type(text) {
    this.screen = ''
    return this.sandbox.pty.sendInput(this.pid, Buffer.from(text))
  }

  shows(pattern) {
    return eventually(() => assert.match(this.screen, pattern))
  }

  async enter(line, pattern) {
    await this.type(`${line}\n`)
    await this.shows(pattern)
  }
}
