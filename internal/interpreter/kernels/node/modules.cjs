// Lets a cell, which V8 runs as a script, be written as a module.
"use strict";

const { createRequire } = require("node:module");
const path = require("node:path");
const { pathToFileURL } = require("node:url");
const vm = require("node:vm");

// Debian's own Node depends on this parser, so it is there.
const ACORN = "/usr/share/nodejs/acorn";
const GLOBAL_PACKAGES = ["/usr/local/lib", "/usr/lib"];

/** Makes require and import find packages from the working directory, then among those of npm -g. */
function installLoaders() {
  const filename = path.resolve("cell.js");
  const local = createRequire(filename);
  /** @type {(name: string) => string} */
  const resolve = (name) => local.resolve(name, { paths: [process.cwd(), ...GLOBAL_PACKAGES] });
  const load = vm.runInThisContext("(name, options) => import(name, options)", {
    filename,
    importModuleDynamically: vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER,
  });
  Object.assign(globalThis, {
    require: Object.assign((/** @type {string} */ name) => local(resolve(name)), local),
    /** @type {(name: string, options?: object) => Promise<unknown>} */
    __import: (name, options) =>
      load(name, options).catch((/** @type {NodeJS.ErrnoException} */ error) => {
        if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
        return load(pathToFileURL(resolve(name)), options);
      }),
  });
}

/** @type {(node: any) => string} */
function importStatement({ source, specifiers }) {
  const loaded = `await __import(${source.raw}${source.value.endsWith(".json") ? ', { with: { type: "json" } }' : ""})`;
  const bindings = specifiers.map((/** @type {any} */ { type, local, imported }) => {
    if (type === "ImportNamespaceSpecifier") return `${local.name} = ${loaded}`;
    return `{ ${imported?.raw ?? imported?.name ?? "default"}: ${local.name} } = ${loaded}`;
  });
  return bindings.length > 0 ? `const ${bindings.join(", ")};` : `void ${loaded};`;
}

/**
 * Yields each range to replace and its new text.
 * @param {any} node
 * @returns {Generator<[number, number, string]>}
 */
function* edits(node) {
  if (node.type === "ImportDeclaration") yield [node.start, node.end, importStatement(node)];
  if (node.type === "ImportExpression") yield [node.start, node.start + "import".length, "__import"];
  if (node.type?.startsWith?.("Export") && node.type.endsWith("Declaration")) {
    // Everything at a cell's top level is visible to the next already.
    const { declaration } = node;
    const isStatement = !declaration || declaration.id || declaration.type === "VariableDeclaration";
    yield [node.start, declaration?.start ?? node.end, isStatement ? ";" : ";0, "];
  }
  for (const child of Object.values(node)) if (child && typeof child === "object") yield* edits(child);
}

/** @type {(code: string) => string} */
function toScript(code) {
  if (!/\b(import|export)\b/.test(code)) return code;
  const { parse } = require(ACORN);
  let tree;
  try {
    tree = parse(code, { ecmaVersion: "latest", allowImportExportEverywhere: true, allowAwaitOutsideFunction: true });
  } catch {
    return code; // V8 words the error better.
  }
  let script = "";
  let copied = 0;
  for (const [start, end, text] of [...edits(tree)].sort((a, b) => a[0] - b[0])) {
    // Lines keep their numbers, for the sake of stack traces.
    script += code.slice(copied, start) + text + code.slice(start, end).replace(/[^\n]/g, "");
    copied = end;
  }
  return script + code.slice(copied);
}

module.exports = { installLoaders, toScript };
