// What vitest and node:test tell of the running test.
import { ReplayerError } from "./control.js";

const UNSOUND = ["fail", "skip"];
const toldOf = new WeakSet();

/**
 * `test` is for the server. `key` is the same object in each of a test's retries.
 * `flaws()` counts the reasons, other than an exception, why the test has not passed.
 * `unawaited()` gives the assertions that the runner itself waits for once the test's function has returned.
 * `atEnd(work)` calls `work` after the test's hooks, with whether the runner has found no fault.
 */
export function runningTest(context) {
  if (context?.task?.file) return inVitest(context.task);
  if (context?.fullName) return inNodeTest(context);
  throw new ReplayerError("cassette() needs the test's context as its last argument. Use test.for, not test.each.");
}

function inVitest(task) {
  const test = { file: task.file.filepath, names: namesOf(task) };
  if (!toldOf.has(task.file)) test.collected = testsIn(task.file).map(namesOf);
  toldOf.add(task.file);
  return {
    test,
    key: task,
    // `expect.soft` throws nothing.
    flaws: () => task.result?.errors?.length ?? 0,
    unawaited: () => task.promises ?? [],
    // These run from last to first.
    atEnd: (work) => (task.onFinished ??= []).unshift(() => work(!task.fails && !UNSOUND.includes(task.result.state))),
  };
}

function namesOf(task) {
  return task.suite ? [...namesOf(task.suite), task.name] : [task.name];
}

function testsIn(task) {
  return task.tasks?.flatMap(testsIn) ?? [task];
}

function inNodeTest(context) {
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

  const file = context.filePath ?? process.argv[1];
  return { test: { file, names: context.fullName.split(" > ") }, key: context, flaws, unawaited: () => [], atEnd };
}
