// What each runner tells of the running test.
const { AsyncLocalStorage } = require("node:async_hooks");
const { ReplayerError } = require("./errors.js");

const UNSOUND = ["fail", "skip"];
const UNKNOWN = "cassette() can't tell which test is running. Use withCassette(name, callback), which works under any runner.";
const toldOf = new WeakSet();

/**
 * `test` is for the server. `key` is the same object in each of a test's retries. `signal` tells of a timeout.
 * `flaws()` counts the reasons, other than an exception, why the test has not passed.
 * `unawaited()` gives the assertions that the runner itself waits for once the test's function has returned.
 * `atEnd(work)` calls `work` after the test's hooks, with whether the runner has found no fault.
 */
function runningTest(context) {
  const found = inBun() ?? inVitest(context) ?? inNodeTest(context) ?? inJest();
  if (!found) throw new ReplayerError(UNKNOWN);
  return described(found);
}

function described(found) {
  return { key: {}, flaws: () => 0, unawaited: () => [], atEnd: (work) => work(true), ...found };
}

/** The names of all tests in a file, once. */
function collected(file, names) {
  return toldOf.has(file) ? undefined : toldOf.add(file) && names();
}

function namesOf(task) {
  return task.suite ? [...namesOf(task.suite), task.name] : [task.name];
}

function inVitest(context) {
  // test.each passes no context.
  const current = globalThis.__vitest_worker__?.current;
  const task = context?.task?.file ? context.task : current?.type === "test" && current;
  if (!task) return undefined;
  if (task !== context?.task && task.concurrent) throw new ReplayerError("With concurrent tests, use test.for, not test.each.");
  const testsIn = (suite) => suite.tasks?.flatMap(testsIn) ?? [suite];
  return {
    test: { file: task.file.filepath, names: namesOf(task), collected: collected(task.file, () => testsIn(task.file).map(namesOf)) },
    key: task,
    signal: task.context?.signal,
    // `expect.soft` throws nothing.
    flaws: () => task.result?.errors?.length ?? 0,
    unawaited: () => task.promises ?? [],
    // These run from last to first.
    atEnd: (work) => void (task.onFinished ??= []).unshift(() => work(!task.fails && !UNSOUND.includes(task.result.state))),
  };
}

function inNodeTest(context) {
  if (!context?.fullName) return undefined;
  const skip = context.skip.bind(context);
  let skips = 0;
  context.skip = (message) => {
    skips += 1;
    skip(message);
  };
  const subtests = [];
  context.beforeEach((subtest) => void subtests.push(subtest));
  const flaws = () => skips + subtests.filter((subtest) => subtest.error).length;

  function atEnd(work) {
    context.after(() => work(!context.error && subtests.every((subtest) => subtest.passed || subtest.error)));
    // A hook that throws keeps the later ones from running. The test has failed by then, so it needs no other error.
    context.signal.addEventListener("abort", () => work(false).catch(() => {}));
  }

  const test = { file: context.filePath ?? process.argv[1], names: context.fullName.split(" > ") };
  return { test, key: context, signal: context.signal, flaws, atEnd };
}

// By jest's test, what hears of its events.
const jestListeners = new WeakMap();
let lastInJest;
const jestHandlers = globalThis[Symbol.for("EVENT_HANDLERS")];
// Before jest's own, which reports the result.
jestHandlers?.unshift((event) => jestListeners.get(event.test)?.(event));

function inJest() {
  const { testPath, currentTestIdentity, currentConcurrentTestName } = globalThis[Symbol.for("$$jest-matchers-object")]?.state ?? {};
  const state = globalThis[Object.getOwnPropertySymbols(globalThis).find((key) => key.description === "JEST_STATE_SYMBOL")];
  if (!testPath || !state) return undefined;
  const namesOf = (block) => (block.parent ? [...namesOf(block.parent), block.name] : []);
  const testsIn = (block) => block.children?.flatMap(testsIn) ?? [block];
  const named = (name) => name && testsIn(state.rootDescribeBlock).find((test) => namesOf(test).join(" ") === name);
  const test = currentTestIdentity?.() ?? named(currentConcurrentTestName?.()) ?? state.currentlyRunningTest;
  if (!test) return undefined;
  const [timeout, endings] = [new AbortController(), []];
  // jest 29 tells of no timeout, but has moved on to the next test.
  if (!test.concurrent && lastInJest?.test !== test) lastInJest?.timeout.abort();
  lastInJest = test.concurrent ? undefined : { test, timeout };
  const earlier = jestListeners.get(test);
  jestListeners.set(test, async (event) => {
    await earlier?.(event);
    if (event.name === "test_fn_failure") timeout.abort();
    if (event.name !== "test_done") return;
    const { suppressedErrors = [], assertionCalls, expectedAssertionsNumber } = globalThis[Symbol.for("$$jest-matchers-object")].state;
    const passed = !(test.errors.length || test.failing || suppressedErrors.length) && assertionCalls === (expectedAssertionsNumber ?? assertionCalls);
    for (const work of endings.splice(0)) await work(passed).catch((error) => test.errors.push(error));
  });
  return {
    test: { file: testPath, names: namesOf(test), collected: collected(state, () => testsIn(state.rootDescribeBlock).map(namesOf)) },
    key: test,
    signal: timeout.signal,
    ...(jestHandlers && { atEnd: (work) => void endings.push(work) }),
  };
}

const bunTest = new AsyncLocalStorage();
let hasBunHook = false;

/** Bun passes a test nothing, but tells an aroundEach hook. Each `describe` is collected in a turn of its own. */
function prepareRunner() {
  if (!process.versions.bun || hasBunHook) return;
  try {
    require("bun:test").aroundEach(aroundBunTest);
  } catch {
    return; // No tests are being collected.
  }
  hasBunHook = true;
  queueMicrotask(() => (hasBunHook = false));
}

async function aroundBunTest(run, { task, signal }) {
  if (bunTest.getStore()?.task === task) return run();
  const [ended, endings] = [new AbortController(), []];
  await bunTest.run({ task, signal: AbortSignal.any([signal, ended.signal]), endings }, run);
  // An unhandled rejection ends a test while its function still runs.
  ended.abort();
  const { assertionCalls, expectedAssertionsNumber } = require("bun:test").expect.getState();
  const passed = task.result.state === "pass" && assertionCalls === (expectedAssertionsNumber ?? assertionCalls);
  for (const work of endings) await work(passed);
}

function inBun() {
  const { task, signal, endings } = bunTest.getStore() ?? {};
  if (!task) return undefined;
  const test = { file: task.file.filepath, names: namesOf(task) };
  return { test, key: task, signal, atEnd: (work) => void endings.push(work) };
}

module.exports = { described, prepareRunner, runningTest };
