// Child processes and workers get the guard's variables, whatever environment they are given.
const { delimiter } = require("node:path");
const clock = require("./clock.cjs");
const guard = require("./guard.cjs");

// These hold the user's own value after ours.
const SEPARATORS = { NODE_OPTIONS: " ", BUN_OPTIONS: " ", PYTHONPATH: delimiter };

function steered(environ) {
  const { note } = guard;
  const isForAnotherGate = environ.REPLAYER_GUARD && JSON.parse(environ.REPLAYER_GUARD).gate[0] !== note.gate[0];
  if (note.hidden || isForAnotherGate) return environ;
  const ours = guard.variablesFor(guard.token);
  for (const [name, separator] of Object.entries(SEPARATORS)) {
    const [real] = note.changed[name];
    const hook = real ? ours[name]?.replace(separator + real, "") : ours[name];
    ours[name] = environ[name]?.includes(hook) ? environ[name] : [hook, environ[name]].filter(Boolean).join(separator);
  }
  return { ...environ, ...ours, ...clock.variablesForChild() };
}

const isOptions = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** For functions whose options come last, or first and alone. */
function steer(holder, name) {
  const start = holder[name];
  holder[name] = Object.assign(function (...args) {
    while (args.length > 1 && args.at(-1) == null) args.pop();
    const options = isOptions(args.at(-1)) ? args.pop() : {};
    return start.call(this, ...args, { ...options, env: steered(options.env ?? process.env) });
  }, start);
}

function steerWorkers(holder) {
  const preload = require.resolve("../redirect.cjs");
  holder.Worker = new Proxy(holder.Worker, {
    construct(Worker, [file, options = {}], target) {
      // Node reads NODE_OPTIONS again from a worker's own environment. Bun reads no variable.
      const env = typeof options.env === "symbol" ? options.env : steered(options.env ?? process.env);
      const forBun = process.versions.bun && { preload: [preload].concat(options.preload ?? []) };
      return Reflect.construct(Worker, [file, { ...options, env, ...forBun }], target);
    },
  });
}

steerWorkers(require("node:worker_threads"));
if (process.versions.bun) {
  // Its node:child_process calls these.
  for (const name of ["spawn", "spawnSync"]) steer(Bun, name);
  steerWorkers(globalThis);
} else {
  const processes = require("node:child_process");
  for (const name of ["spawnSync", "execSync", "execFileSync"]) steer(processes, name);
  const { spawn } = processes.ChildProcess.prototype;
  processes.ChildProcess.prototype.spawn = function (options) {
    const environ = Object.fromEntries((options.envPairs ?? []).map((pair) => pair.split(/(?<=.)=(.*)/s, 2)));
    options.envPairs = Object.entries(steered(environ)).flatMap(([name, value]) => (value == null ? [] : `${name}=${value}`));
    return spawn.call(this, options);
  };
}
require("node:module").syncBuiltinESMExports();
