// A kernel for JavaScript and TypeScript. Cells run in V8's own REPL mode, which
// gives top-level await and lets a cell be run again despite its const and let.
"use strict";

const fs = require("node:fs");
const { Session } = require("node:inspector/promises");
const path = require("node:path");
const util = require("node:util");
const { Worker } = require("node:worker_threads");

const { installLoaders, toScript } = require("./modules.cjs");
const { reseed } = require("./random.cjs");
const { followCertificates } = require("./trust.cjs");

/**
 * @typedef {object} Cell
 * @property {string} id
 * @property {string} [code]
 * @property {Record<string, string>} [env]
 * @property {{reseed: boolean, set: Record<string, string>, unset: string[]}} [change]
 * @property {boolean} [silent]
 */

const MESSAGES_FD = 4;
const types = process.argv[2] === "typescript" ? require("./types.cjs") : undefined;
const session = new Session();
// The id of the running cell, or 0, where the listener's thread can see it.
const runningID = new Int32Array(new SharedArrayBuffer(4));
/** @type {Record<string, string | undefined>} */
let shadowedEnv = {};
let count = 0;

/** @type {(parent: string, type: string, content: object) => void} */
function publish(parent, type, content) {
  fs.writeFileSync(MESSAGES_FD, JSON.stringify({ parent, msg_type: type, content }) + "\n");
}

/** @param {Record<string, string | undefined>} env */
function setEnv(env) {
  for (const [name, value] of Object.entries(env)) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
}

/**
 * Ends a cell, unless an interrupt has ended it already.
 * @type {(id: string, type?: string, content?: object) => void}
 */
function finish(id, type, content) {
  if (Atomics.compareExchange(runningID, 0, Number(id), 0) !== Number(id)) return;
  setEnv(shadowedEnv);
  if (type && content) publish(id, type, content);
  publish(id, "status", { execution_state: "idle" });
}

/**
 * Gives the value that the inspector's handle stands for, boxed so that a promise stays one.
 * @param {import("node:inspector").Runtime.RemoteObject} handle
 * @returns {Promise<{value: unknown}>}
 */
async function dereference({ objectId, value, unserializableValue }) {
  const global = await session.post("Runtime.evaluate", { expression: "globalThis", objectGroup: "cell" });
  await session.post("Runtime.callFunctionOn", {
    objectId: global.result.objectId,
    functionDeclaration: "function (value) { this[Symbol.for('hutch.value')] = { value }; }",
    arguments: [{ objectId, value, unserializableValue }],
  });
  const box = Reflect.get(globalThis, Symbol.for("hutch.value"));
  Reflect.deleteProperty(globalThis, Symbol.for("hutch.value"));
  await session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  return box;
}

/** @type {(code: string) => Promise<unknown>} */
async function evaluate(code) {
  const request = {
    expression: `${toScript(code)}\n//# sourceURL=cell-${count}`,
    replMode: true,
    awaitPromise: true,
    objectGroup: "cell",
  };
  const { result, exceptionDetails } = await session.post("Runtime.evaluate", request);
  const { value } = await dereference(exceptionDetails?.exception ?? result);
  if (exceptionDetails) throw value;
  return value;
}

/** @type {(value: any) => Promise<Record<string, unknown>>} */
async function mimeBundle(value) {
  /** @type {Record<string, unknown>} */
  const bundle = { "text/plain": util.inspect(value) };
  const display = value?.[Symbol.for("Jupyter.display")];
  if (typeof display === "function") return { ...bundle, ...(await display.call(value)) };
  if (Array.isArray(value) || value?.constructor === Object) {
    try {
      bundle["application/json"] = JSON.parse(JSON.stringify(value));
    } catch {
      // A cycle or a BigInt has no JSON, and the text will do.
    }
  }
  return bundle;
}

/** @type {(thrown: unknown) => object} */
function describeError(thrown) {
  if (!(thrown instanceof Error)) {
    const text = typeof thrown === "string" ? thrown : util.inspect(thrown);
    return { ename: "Error", evalue: text, traceback: [`Uncaught ${text}`] };
  }
  const ours = (/** @type {string} */ line) => line.includes(__dirname) || line.includes("node:inspector");
  const lines = String(thrown.stack).split("\n");
  const end = lines.findIndex(ours);
  return { ename: String(thrown.name), evalue: String(thrown.message), traceback: end < 0 ? lines : lines.slice(0, end) };
}

/** @param {Cell} cell */
async function run({ id, code = "", env = {}, change, silent }) {
  Atomics.store(runningID, 0, Number(id));
  shadowedEnv = Object.fromEntries(Object.keys(env).map((name) => [name, process.env[name]]));
  try {
    if (change) {
      setEnv({ ...Object.fromEntries(change.unset.map((name) => [name, undefined])), ...change.set });
      if (change.reseed) reseed();
    }
    setEnv(env);
    if (!silent) publish(id, "execute_input", { execution_count: ++count });
    if (types && code !== "") code = await types.stripTypes(code);
    if (Atomics.load(runningID, 0) !== Number(id)) return; // interrupted meanwhile
    const value = await evaluate(code);
    if (value === undefined) finish(id);
    else finish(id, "execute_result", { data: await mimeBundle(value) });
  } catch (thrown) {
    finish(id, "error", describeError(thrown));
  }
}

// A cell's output must be in the pipe by the time that the cell is said to have ended.
for (const stream of [process.stdout, process.stderr]) Reflect.get(stream, "_handle").setBlocking(true);
process.on("SIGINT", () => {});
// A stray callback that throws must not cost the context its variables.
process.on("uncaughtException", (error) => console.error("Uncaught", error));
session.connect();
installLoaders();
followCertificates();

new Worker(path.join(__dirname, "listener.cjs"), { workerData: runningID, execArgv: [] })
  .on("message", (/** @type {Cell | {interrupt: string}} */ request) => {
    if ("interrupt" in request) finish(request.interrupt, "error", describeError(new Error("the cell was interrupted")));
    else void run(request);
  })
  .on("exit", () => process.exit(1));
publish("0", "status", { execution_state: "idle" });
