// Sends the connections that a test opens, and no others, to its playback.
import { Agent } from "node:http";

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
// An AsyncLocalStorage of the script that `replayer serve` has Node load, which reads it for each connection.
const scope = process[Symbol.for("replayer.playback")];

export const isServed = Boolean(scope && process.env.REPLAYER_URL);

if (isServed) keepScopeInQueues();

export function outside(work) {
  return scope.run(undefined, work);
}

export function within(id, work) {
  return scope.run({ id, agent: newAgent() }, work);
}

/** fetch's shared pool may connect for one test's request while it handles another's, so each test gets its own. */
function newAgent() {
  void Headers; // Node sets fetch up at its first use.
  const shared = globalThis[DISPATCHER];
  if (shared?.constructor.name !== "Agent") return undefined;
  const { dispatch } = Object.getPrototypeOf(shared);
  shared.dispatch = (...request) => dispatch.apply(scope.getStore()?.agent ?? shared, request);
  return new shared.constructor();
}

/** An agent at its `maxSockets` connects for a waiting request when another's socket closes, and in that one's scope. */
function keepScopeInQueues() {
  const { addRequest, createSocket } = Agent.prototype;
  // vitest may load this file anew for each test file.
  if (addRequest.name === "addScopedRequest") return;
  const scopes = new WeakMap();
  Agent.prototype.addRequest = function addScopedRequest(request, ...rest) {
    scopes.set(request, scope.getStore());
    return addRequest.call(this, request, ...rest);
  };
  Agent.prototype.createSocket = function (request, ...rest) {
    const own = scopes.has(request) ? scopes.get(request) : scope.getStore();
    return scope.run(own, () => createSocket.call(this, request, ...rest));
  };
}
