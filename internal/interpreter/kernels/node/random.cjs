// Gives a copy of a sandbox random numbers of its own.
"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");

// Node has no call that reseeds OpenSSL. Loading this addon, which the template builds, does.
const RESEED_ADDON = "/usr/lib/hutch/reseed.node";
// Node draws ahead for these two, by no more than this many calls.
const CACHED_DRAWS = 1024;

// V8's generator cannot be reseeded, so Math.random is served from OpenSSL's.
const pool = new Uint32Array(8192);
let used = pool.length;
Math.random = function random() {
  if (used === pool.length) {
    crypto.randomFillSync(pool);
    used = 0;
  }
  return ((pool[used++] >>> 5) * 2 ** 26 + (pool[used++] >>> 6)) / 2 ** 53;
};

function reseed() {
  if (!fs.existsSync(RESEED_ADDON)) throw new Error(`this copy cannot reseed Node without ${RESEED_ADDON}`);
  process.dlopen({ exports: {} }, RESEED_ADDON);
  used = pool.length;
  for (let i = 0; i < CACHED_DRAWS; i++) {
    crypto.randomUUID();
    crypto.randomInt(2);
  }
}

module.exports = { reseed };
