import { control, ReplayerError } from "./control.js";
import { newReplay } from "./replay.js";
import { runningTest } from "./runners.js";
import { isServed, within } from "./scope.js";

export { ReplayerError };

const NOT_SERVED = "Run the tests through Replayer, as in `replayer serve --control cassettes -- npm test`.";
// By test, the id of its latest playback.
const lastTries = new WeakMap();

export function cassette(options, body) {
  if (typeof options === "function") return cassette({}, options);
  const { path, problem, mode, script, ...settings } = typeof options === "string" ? { path: options } : options;
  // A request that is meant to differ must not be recorded or accepted.
  const opening = { cassette: path, mode: problem ? "replay" : mode, script, settings };

  // With declared parameters, node:test would wait for a callback.
  return async (...given) => {
    if (!isServed) throw new ReplayerError(NOT_SERVED);
    const context = given.at(-1);
    const { test, key, flaws, unawaited } = runningTest(context);
    for (;;) {
      const playback = await control("POST", "", { ...opening, test, replaces: lastTries.get(key) });
      lastTries.set(key, playback.id);
      const flawsBefore = flaws();
      const run = async () => {
        const assertions = new Set();
        await body(newReplay(playback, assertions), ...given);
        await Promise.all([...assertions, ...unawaited()]);
      };
      const thrown = await errorsOf(() => within(playback.id, run), context.signal);
      const passed = !thrown.length && flaws() === flawsBefore;
      const verdict = await control("DELETE", `/${playback.id}?passed=${passed}&expected=${Boolean(problem)}`);
      if (!verdict.again || context.signal?.aborted) return judge(verdict, problem, thrown);
    }
  };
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

/** The verdict comes first, since what the test threw is mostly its client's report of the same thing. */
function judge({ ok, message = "" }, problem, thrown) {
  const cause = thrown.length ? { cause: thrown[0] } : undefined;
  if (problem && (ok || message.search(problem) < 0)) {
    throw new ReplayerError(`Expected a problem like ${problem}, but found ${ok ? "none." : `this:\n${message}`}`, cause);
  }
  if (!ok && !problem) throw new ReplayerError(message, cause);
  if (thrown.length) throw thrown[0];
}
