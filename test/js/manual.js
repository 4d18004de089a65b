// Loaded ahead of an example of the manual. It supplies the names that a fragment
// takes for granted, and notes each sandbox for the test to kill.
import { appendFileSync } from 'node:fs'
import assert from 'node:assert/strict'
import { Sandbox } from 'e2b'
import { eventually, sh } from './helpers.js'

const create = Sandbox.create
Sandbox.create = async function (...args) {
  const sandbox = await create.apply(this, args)
  appendFileSync('sandboxes', `${sandbox.sandboxId}\n`)
  return sandbox
}

Object.assign(globalThis, { assert, eventually, Sandbox, sh })
