// For the npm package: telling the gate which test a connection is for. control/lanes.py reads the tokens.
const { Agent } = require("node:http");
const guard = require("./guard.cjs");

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const { scope } = guard;
const free = [];
let count = 0;

const thisProcess = require("node:crypto").randomBytes(6).toString("hex");
guard.adopt(Object.assign(process.env, guard.variablesFor(thisProcess)));
keepScopeInQueues();

const newLane = (token) => ({ token, pooled: { token: `${token}.pooled` } });

/** A running test has a lane to itself. The next one takes it over, with the connections that fetch has pooled. */
exports.takeLane = () => {
  const lane = free.pop() ?? newLane(`${thisProcess}.${count++}`);
  const own = { token: lane.token, lane };
  lane.agent ??= newAgent();
  return {
    token: lane.token,
    run: (work) => scope.run(own, work),
    leave() {
      // What the test has left running is refused.
      Object.assign(own, { token: "ended", lane: undefined });
      // The next test may have to capture that host.
      if (lane.pooled.hasGoneDirect) lane.agent?.close();
      free.push(lane.pooled.hasGoneDirect ? newLane(lane.token) : lane);
    },
  };
};

/** fetch's shared pool may connect for one test's request while it handles another's, so each lane gets its own. */
function newAgent() {
  void Headers; // Node sets fetch up at its first use.
  const shared = globalThis[DISPATCHER];
  if (shared?.constructor.name !== "Agent") return undefined;
  const { dispatch } = Object.getPrototypeOf(shared);
  shared.dispatch = (...request) => {
    const lane = scope.getStore()?.lane;
    return lane?.agent ? scope.run(lane.pooled, () => dispatch.apply(lane.agent, request)) : dispatch.apply(shared, request);
  };
  return new shared.constructor();
}

/** An agent at its `maxSockets` connects for a waiting request when another's socket closes, and in that one's scope. */
function keepScopeInQueues() {
  const { addRequest, createSocket } = Agent.prototype;
  const scopes = new WeakMap();
  Agent.prototype.addRequest = function (request, ...rest) {
    scopes.set(request, scope.getStore());
    return addRequest.call(this, request, ...rest);
  };
  Agent.prototype.createSocket = function (request, ...rest) {
    const own = scopes.has(request) ? scopes.get(request) : scope.getStore();
    return scope.run(own, () => createSocket.call(this, request, ...rest));
  };
}
