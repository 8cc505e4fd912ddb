import { control, ReplayerError } from "./control.js";
import { newReplay } from "./replay.js";
import { runningTest } from "./runners.js";
import { isServed, within } from "./scope.js";

export { ReplayerError };

const NOT_SERVED = "Run the tests through Replayer, as in `replayer serve --control cassettes -- npm test`.";
const FAILED_ON_OLD_REPLIES = "The test failed on recorded replies. For new ones, use --cassettes=rerecord.";
// By test, the id of its latest playback.
const lastTries = new WeakMap();
// By test, its playback that waits for the runner's last word.
const waiting = new WeakMap();

export function cassette(options, body) {
  if (typeof options === "function") return cassette({}, options);
  const { path, problem, mode, script, ...settings } = typeof options === "string" ? { path: options } : options;
  // A request that is meant to differ must not be recorded or accepted.
  const opening = { cassette: path, mode: problem ? "replay" : mode, script, settings, syntax: "javascript" };

  // With declared parameters, node:test would wait for a callback.
  return async (...given) => {
    if (!isServed) throw new ReplayerError(NOT_SERVED);
    const context = given.at(-1);
    const { test, key, flaws, unawaited, atEnd } = runningTest(context);
    // A test that wraps two functions in turn would wait for itself.
    const earlier = waiting.get(key);
    if (earlier && earlier.path === path) await earlier.close(true);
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
      const isFlawless = () => !thrown.length && flaws() === flawsBefore;
      const query = `passed=${isFlawless()}&expected=${Boolean(problem)}&provisional=true`;
      const verdict = await control("DELETE", `/${playback.id}?${query}`);
      if (verdict.pending) {
        let closing;
        const close = (passed) => (closing ??= closeForGood(playback.id, passed && isFlawless()));
        waiting.set(key, { path, close });
        return atEnd(close);
      }
      if (!verdict.again || context.signal?.aborted) return judge(verdict, problem, thrown);
    }
  };
}

/** A hook, or a count of assertions, can fail a test whose function has ended well. */
async function closeForGood(id, passed) {
  const verdict = await control("DELETE", `/${id}?passed=${passed}`);
  judge(verdict, undefined, []);
  if (verdict.again) throw new ReplayerError(FAILED_ON_OLD_REPLIES);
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
