// Joining the server that runs this process, or else starting one. The server supplies the hooks.
const { runInThisContext } = require("node:vm");
const { findCommand, findProject } = require("./command.js");
const { ReplayerError } = require("./errors.js");

const HOOKS = Symbol.for("replayer.hooks");
const SECONDS_TO_START = 60;
// jest gives each test file a copy of `process`, and modules of its own.
const realProcess = runInThisContext("process");

// The server ends when its input closes, as that does with this worker, however the process ends.
const STARTER = `
  const { command, args, options, port, isDone } = require("node:worker_threads").workerData;
  const report = (line) => { port.postMessage(line); Atomics.store(isDone, 0, 1); Atomics.notify(isDone, 0); };
  const server = require("node:child_process").spawn(command, args, options);
  server.on("error", () => report("")).on("close", () => report(""));
  require("node:readline").createInterface(server.stdout).once("line", report);
`;

/** It blocks, since the code that follows the import may build a client. Only a worker can hear the server meanwhile. */
function start() {
  const { MessageChannel, Worker, receiveMessageOnPort } = require("node:worker_threads");
  const { root, cassettes } = findProject();
  const command = findCommand();
  const args = ["serve", `--control=${cassettes}`, `--attach=${process.pid}`, "--", ...usualCommand()];
  const options = { cwd: root, env: { ...process.env }, stdio: ["pipe", "pipe", "inherit"], windowsHide: true };
  const { port1, port2: port } = new MessageChannel();
  const isDone = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { command, args, options, port, isDone };
  new Worker(STARTER, { eval: true, execArgv: [], workerData, transferList: [port] }).unref();
  Atomics.wait(isDone, 0, 0, SECONDS_TO_START * 1000);
  const line = receiveMessageOnPort(port1)?.message;
  port1.close();
  if (!line) throw new ReplayerError(`${command} did not start. It gives its reason on standard error.`);
  return JSON.parse(line);
}

/** For a failure's advice on how to record. */
function usualCommand() {
  if (process.versions.bun) return ["bun", "test"];
  if (process.env.VITEST) return ["npx", "vitest", "run"];
  if (process.env.JEST_WORKER_ID) return ["npx", "jest"];
  return process.env.NODE_TEST_CONTEXT ? ["node", "--test"] : ["npm", "test"];
}

/** Returns how to undo it. */
function setVariable(name, value) {
  const environs = [...new Set([process.env, realProcess.env])];
  const set = (environ, given) => (given == null ? delete environ[name] : (environ[name] = given));
  const before = environs.map((environ) => environ[name]);
  for (const environ of environs) set(environ, value);
  return () => environs.forEach((environ, index) => environ[name] === value && set(environ, before[index]));
}

const gatePort = realProcess[HOOKS]?.guard.note.gate[0];
if (realProcess.env.REPLAYER_URL !== `http://127.0.0.1:${gatePort}`) {
  const { hooks, variables } = start();
  for (const [name, value] of Object.entries(variables)) setVariable(name, value);
  realProcess.getBuiltinModule("module").createRequire(hooks)(hooks);
  realProcess[HOOKS].guard.adopt(variables);
  realProcess[HOOKS].guard.trust();
}

module.exports = { guard: realProcess[HOOKS].guard, ...realProcess[HOOKS].forTests(), setVariable };
