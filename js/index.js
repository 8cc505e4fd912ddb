const { spawnSync } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { fileURLToPath } = require("node:url");
const { inspect } = require("node:util");
const { findCommand } = require("./command.js");
const { control } = require("./control.js");
const { newLoan } = require("./dummies.js");
const { ReplayerError } = require("./errors.js");
const { newReplay } = require("./replay.js");
const { described, prepareRunner, runningTest } = require("./runners.js");
const { takeLane } = require("./server.js");
const { encode } = require("./values.js");

const FAILED_ON_OLD_REPLIES = "The test failed on recorded replies. For new ones, use --cassettes=rerecord.";
// A runner in watch mode loads this file anew.
const LOAD = randomUUID();
const IS_WATCHING = process.env.VITEST_MODE === "WATCH" || /--watch(All)?(\s|$)/.test(process.env.npm_lifecycle_script);
// By test, the id of its latest playback.
const lastTries = new WeakMap();
// By test, its playback that waits for the runner's last word.
const waiting = new WeakMap();

function cassette(options, body) {
  if (typeof options === "function") return cassette({}, options);
  if (typeof body !== "function") throw new ReplayerError("cassette() takes the test's function, after any options.");
  prepareRunner();
  const given = typeof options === "string" ? { path: options } : options;
  // With declared parameters, a runner would wait for a callback.
  return async function (...args) {
    await play(runningTest(args.at(-1)), given, (replay) => body.call(this, replay, ...args));
  };
}

async function withCassette(name, options, body) {
  if (typeof options === "function") return withCassette(name, {}, options);
  if (!name || typeof name !== "string" || typeof body !== "function") {
    throw new ReplayerError("withCassette() takes a name, any options and a function.");
  }
  return play(described({ test: { names: [name] } }), options, body);
}

function load(path) {
  const file = path?.href ? fileURLToPath(path.href) : path;
  const done = spawnSync(findCommand(), ["show", "--json", "--", file], { encoding: "utf8", maxBuffer: Infinity });
  if (done.status !== 0) throw new ReplayerError(done.error?.message ?? done.stderr.trim());
  return JSON.parse(done.stdout);
}

async function play({ test, key, signal, flaws, unawaited, atEnd }, options, body) {
  const { path, problem, mode, script, ...settings } = options;
  const opening = {
    cassette: path,
    test: { ...test, load: LOAD },
    // A request that is meant to differ must not be recorded or accepted.
    mode: problem ? "replay" : mode,
    script: encode(script, "script"),
    settings: encode(settings, "options"),
    syntax: "javascript",
    watching: IS_WATCHING,
  };
  // A test that wraps two functions in turn would wait for itself.
  const earlier = waiting.get(key);
  if (earlier && earlier.path === path) await earlier.close(true);
  for (;;) {
    const [lane, loan, flawsBefore] = [takeLane(), newLoan(), flaws()];
    let playback, result, thrown, verdict;
    const isFlawless = () => !thrown.length && flaws() === flawsBefore;
    const run = async () => {
      const assertions = new Set();
      result = await body(newReplay(playback, assertions, (variables) => loan.add(variables)));
      await Promise.all([...assertions, ...unawaited()]);
      await lane.settle();
    };
    try {
      playback = await control("POST", "", { ...opening, lane: lane.token, zone: lane.zone, replaces: lastTries.get(key) });
      // A proof runs only some tests.
      if (playback.skip) return undefined;
      if (playback.clock) lane.setClock(playback.clock, globalThis);
      lastTries.set(key, playback.id);
      loan.add(playback.variables);
      // After a mismatch, a test may wait for an event that will never come.
      const stall = new Promise((_, reject) => problem || lane.whileSlow(() => rejectOnStall(playback.id, reject)));
      thrown = await errorsOf(() => Promise.race([lane.run(run), stall]), signal);
      const query = `passed=${isFlawless()}&expected=${Boolean(problem)}&provisional=true`;
      verdict = await control("DELETE", `/${playback.id}?${query}`, { error: thrown.map((error) => inspect(error)).join() });
    } finally {
      loan.end();
      lane.leave();
    }
    if (verdict.pending) {
      let closing;
      const close = (passed) => (closing ??= closeForGood(playback.id, passed && isFlawless()));
      waiting.set(key, { path, close });
      await atEnd(close);
      return result;
    }
    if (!verdict.again || signal?.aborted) {
      judge(verdict, problem, thrown);
      return result;
    }
  }
}

/** A hook, or a count of assertions, can fail a test whose function has ended well. */
async function closeForGood(id, passed) {
  const verdict = await control("DELETE", `/${id}?passed=${passed}`);
  judge(verdict, undefined, []);
  if (verdict.again) throw new ReplayerError(FAILED_ON_OLD_REPLIES);
}

function rejectOnStall(id, reject) {
  const stalled = new ReplayerError("The test was still running a second after that, so it was given up.");
  control("POST", `/${id}/stall`).then((found) => found.stalled && reject(stalled), () => {});
}

/** None or one. A test that has timed out has failed, even if it ends well later. */
function errorsOf(work, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    signal?.addEventListener("abort", () => reject(signal.reason));
    Promise.resolve(work()).then(resolve, reject);
  }).then(
    () => [],
    (error) => [error],
  );
}

/** The verdict comes first. What the test threw is left out where it is only its client's report of the same thing. */
function judge({ ok, message = "" }, problem, thrown) {
  const isEcho = !ok && thrown.length && inspect(thrown[0]).includes(message.split(/['"\n]/)[0]);
  const cause = thrown.length && !isEcho ? { cause: thrown[0] } : undefined;
  if (problem && (ok || message.search(problem) < 0)) {
    throw new ReplayerError(`Expected a problem like ${problem}, but found ${ok ? "none." : `this:\n${message}`}`, cause);
  }
  if (!ok && !problem) throw new ReplayerError(message, cause);
  if (thrown.length) throw thrown[0];
}

module.exports = { cassette, load, ReplayerError, withCassette };
