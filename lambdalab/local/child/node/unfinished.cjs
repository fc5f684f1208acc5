// Finds the work that a handler, or its init, has started and not waited for.
// A pending promise proves nothing: the loser of a `Promise.race` stays pending for ever. So this follows what
// promises wait for, which is timers, file operations, connections and the answers to requests.

const { AsyncLocalStorage, createHook } = require("node:async_hooks");
const { subscribe } = require("node:diagnostics_channel");
const net = require("node:net");
const path = require("node:path");
const { setImmediate: nextTurn, setTimeout: sleep } = require("node:timers/promises");
const { wrap } = require("./guards.cjs");

// A pool's idle limit is at least this long. It is cancelled by the next call, so a timer this long is judged then.
const LONG_TIMER_MS = 10_000;
const OPERATIONS = {
  FSREQCALLBACK: "a file operation",
  FSREQPROMISE: "a file operation",
  GETADDRINFOREQWRAP: "a connection being opened",
  TCPCONNECTWRAP: "a connection being opened",
};

/** Holds "init" or "call" in whatever follows from either. A heartbeat that init started is not a call's work. */
const phase = new AsyncLocalStorage();
const started = new Map();
let lastId = 0;
let longTimers = [];

const isOwn = (frame) => frame !== undefined && !frame.includes("/node_modules/");

/** The stack without the frames of Node and lambdalab, innermost first, and whether it is closing a file. */
function callers() {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 30;
  const stack = String(new Error().stack);
  Error.stackTraceLimit = limit;
  const lines = stack.split("\n").filter((line) => !line.includes("node:") && !line.includes(__dirname));
  const frames = lines.flatMap((line) => line.match(/\/.*:\d+(?=:\d+\)?$)/) ?? []);
  return { frames, isClosing: /close.*node:/.test(stack) };
}

function follow(key, what, frames, rest) {
  const own = frames.find(isOwn);
  const description = what + (own ? `, started at ${path.basename(own)}` : "");
  started.set(key, { id: ++lastId, description, phase: phase.getStore(), isWork: () => true, ...rest });
}

function followTimer(asyncId, timer) {
  const { frames } = callers();
  const delayMs = timer._idleTimeout;
  follow(asyncId, `${timer._repeat ? "an interval" : "a timer"} of ${delayMs} ms`, frames, {
    isPending: () => !timer._destroyed && (timer.hasRef() || timer._repeat),
    isWork: (work) => isOwn(frames[0]) && (work.ran || !timer._destroyed), // a library's timers are its housekeeping
    isLong: timer._repeat || delayMs >= LONG_TIMER_MS,
    dueMs: timer._repeat ? Infinity : performance.now() + delayMs,
  });
}

/** The body of an HTTP answer can come after its headers. It is waited for, but a handler need not read it. */
function followBody(key, isPending) {
  follow(key, "an answer that has not ended", [], { isPending, isWork: () => false });
}

function startFollowing() {
  require("node:v8").setFlagsFromString("--no-wasm-async-compilation"); // `fetch` would wait for it unseen
  function init(asyncId, type, _, resource) {
    if (type === "PROMISE" || !phase.getStore()) return;
    if (type === "Timeout") followTimer(asyncId, resource);
    if (type in OPERATIONS) {
      const { frames, isClosing } = callers(); // a stream closes its file after it has ended
      if (!isClosing) follow(asyncId, OPERATIONS[type], frames, { isPending: (work) => !work.ran });
    }
  }
  const before = (asyncId) => started.has(asyncId) && (started.get(asyncId).ran = true);
  createHook({ init, before }).enable();
  wrap(net.Socket.prototype, "write", (write, args, socket) => {
    if (phase.getStore() && (socket.connecting || socket.remotePort)) {
      const { bytesRead } = socket;
      const isPending = () => !socket.destroyed && socket.bytesRead === bytesRead;
      follow(socket, "a request that has no answer yet", callers().frames, { isPending });
    }
    return write(...args);
  });
  subscribe("undici:request:headers", ({ request }) => {
    followBody(request, () => !request.completed && !request.aborted);
  });
  subscribe("http.client.response.finish", ({ response }) => {
    followBody(response, () => !response.complete && !response.destroyed);
  });
}

/** The work that is left. Two turns let a promise that nobody awaited get as far as its request. */
async function workLeft() {
  for (const [key, work] of started) if (!work.isPending(work)) started.delete(key);
  await nextTurn();
  await nextTurn();
  return [...started.values()]; // with what has ended meanwhile, so that the computer's speed does not matter
}

/** An identity and a description for each piece of a call's work. Call it as soon as the handler has returned. */
async function unfinishedWork() {
  const left = (await workLeft()).filter((work) => work.phase === "call");
  const judged = [...longTimers, ...left.filter((work) => !work.isLong)];
  longTimers = left.filter((work) => work.isLong);
  for (const [key, work] of started) if (work.isLong) started.delete(key);
  return judged.filter((work) => work.isWork(work)).map((work) => [work.id, work.description]);
}

/** Let the work that is left run for up to this long. Gives a description of what there was to wait for. */
async function waitForWork(limitS) {
  const deadlineMs = performance.now() + limitS * 1000;
  const canEnd = (work) => !(work.dueMs > deadlineMs);
  const first = (await workLeft()).find(canEnd);
  while (performance.now() < deadlineMs && (await workLeft()).some(canEnd)) await sleep(2);
  return first?.description;
}

module.exports = { phase, startFollowing, unfinishedWork, waitForWork };
