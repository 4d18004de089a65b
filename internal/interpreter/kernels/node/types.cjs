// Turns TypeScript into JavaScript, in an esbuild process that stays between cells.
"use strict";

const childProcess = require("node:child_process");
const os = require("node:os");

// Debian's own copy, whichever Node this is and whatever the user has installed.
const { env } = process;
process.env = { ESBUILD_BINARY_PATH: "/bin/esbuild" };
const esbuild = require(`/usr/lib/${os.machine()}-linux-gnu/nodejs/esbuild`);
process.env = env;

const OPTIONS = {
  loader: "ts",
  target: "node20",
  logLevel: "silent",
  // An import that this cell does not use may be meant for the next.
  tsconfigRaw: { compilerOptions: { verbatimModuleSyntax: true } },
};

/**
 * The library has no options for the process that it starts. That must not wake
 * an idle sandbox every second, nor die of the signal that interrupts a cell.
 * @type {(code: string) => Promise<{code: string}>}
 */
function transform(code) {
  const { spawn } = childProcess;
  /** @type {(program: string, args: string[], options: object) => unknown} */
  const spawnQuiet = (program, args, options) =>
    spawn(program, args.filter((arg) => arg !== "--ping"), { ...options, detached: true }).on("exit", esbuild.stop);
  Object.assign(childProcess, { spawn: spawnQuiet });
  try {
    return esbuild.transform(code, OPTIONS);
  } finally {
    Object.assign(childProcess, { spawn });
  }
}

/** @type {(code: string) => Promise<string>} */
async function stripTypes(code) {
  try {
    return (await transform(code)).code;
  } catch (/** @type {any} */ failure) {
    const [first] = failure.errors ?? [];
    throw first?.location ? new SyntaxError(`${first.text}, on line ${first.location.line}: ${first.location.lineText}`) : failure;
  }
}

module.exports = { stripTypes };
