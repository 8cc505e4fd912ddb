// What vitest and node:test tell of the running test.
import { ReplayerError } from "./control.js";

const toldOf = new WeakSet();

/**
 * `test` is for the server. `key` is the same object in each of a test's retries.
 * `flaws()` counts the reasons, other than an exception, why the test has not passed.
 * `unawaited()` gives the assertions that the runner itself waits for once the test's function has returned.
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
  // `expect.soft` throws nothing.
  return { test, key: task, flaws: () => task.result?.errors?.length ?? 0, unawaited: () => task.promises ?? [] };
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
  const file = context.filePath ?? process.argv[1];
  return { test: { file, names: context.fullName.split(" > ") }, key: context, flaws: () => skips, unawaited: () => [] };
}
