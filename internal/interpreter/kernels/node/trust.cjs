// Node reads NODE_EXTRA_CA_CERTS only as it starts, and a sandbox may get its first header rule later.
"use strict";

const fs = require("node:fs");
const tls = require("node:tls");

/** @returns {string} */
function extraCertificates() {
  try {
    return fs.readFileSync(process.env.NODE_EXTRA_CA_CERTS ?? "", "utf8");
  } catch {
    return "";
  }
}

function followCertificates() {
  const atStart = extraCertificates();
  const create = tls.createSecureContext;
  tls.createSecureContext = (options) => {
    const made = create(options);
    const now = extraCertificates();
    if (!options?.ca && now && now !== atStart) made.context.addCACert(now);
    return made;
  };
}

module.exports = { followCertificates };
