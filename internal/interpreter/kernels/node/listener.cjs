// Reads the server's requests on a thread of its own, so that an interrupt is
// heard while a cell keeps the main thread busy.
"use strict";

const { Session } = require("node:inspector");
const net = require("node:net");
const readline = require("node:readline");
const { parentPort, workerData: runningID } = require("node:worker_threads");

const REQUESTS_FD = 3;
// How long the main thread has to end a cell by itself, as it does if the cell only waits.
const GRACE_MS = 200;

/** @param {number} id */
function stopIfRunning(id) {
  if (Atomics.load(runningID, 0) !== id) return;
  // A session that stayed open would keep the process from exiting.
  const session = new Session();
  session.connectToMainThread();
  session.post("Runtime.terminateExecution", () => session.disconnect());
}

readline.createInterface({ input: new net.Socket({ fd: REQUESTS_FD, writable: false }) }).on("line", (line) => {
  const request = JSON.parse(line);
  parentPort?.postMessage(request);
  if (request.interrupt) setTimeout(stopIfRunning, GRACE_MS, Number(request.interrupt));
});
