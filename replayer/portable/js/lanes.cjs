// For the npm package: telling the gate which test a connection is for. control/lanes.py reads the tokens.
const { Agent } = require("node:http");
const { subscribe } = require("node:diagnostics_channel");
// Taken now, before any fake timers.
const { clearTimeout, setImmediate, setTimeout } = require("node:timers");
const clock = require("./clock.cjs");
const guard = require("./guard.cjs");

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const PATIENCE_MS = 1000;
const { scope } = guard;
const free = [];
const taken = new Set();
let count = 0;

const thisProcess = require("node:crypto").randomBytes(6).toString("hex");
guard.adopt(Object.assign(process.env, guard.variablesFor(thisProcess)));
keepScopeInQueues();
watchHttp2();
watchFetch();

// `unanswered` has the calls of `fetch` whose replies have not begun.
const newLane = (token) => ({ token, pooled: { token: `${token}.pooled`, unanswered: new Set() } });

/** A running test has a lane to itself. The next one takes it over, with the connections that fetch has pooled. */
exports.takeLane = () => {
  const lane = free.pop() ?? newLane(`${thisProcess}.${count++}`);
  const own = { token: lane.token, lane };
  let leaveClock, slow;
  lane.agent ??= newAgent();
  taken.add(lane.token);
  return {
    token: lane.token,
    zone: clock.zone(),
    setClock(given, realm) {
      own.clock = given;
      leaveClock = clock.enter(given, realm);
    },
    run: (work) => scope.run(own, work),
    /** Calls `work` each second. Only the first keeps the process alive, so that a runner still sees a test hang. */
    whileSlow(work) {
      slow = setTimeout(() => (slow.unref().refresh(), work()), PATIENCE_MS);
    },
    /** A call that the test did not await must reach the server while it is still that test's. */
    async settle() {
      await new Promise(setImmediate);
      for (let waited = 0; lane.pooled.unanswered.size && waited < PATIENCE_MS; waited += 5) {
        await new Promise((go) => setTimeout(go, 5));
      }
    },
    leave() {
      clearTimeout(slow);
      lane.pooled.unanswered.clear();
      leaveClock?.();
      // What the test has left running is refused.
      Object.assign(own, { token: "ended", lane: undefined });
      taken.delete(lane.token);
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

/** bun.cjs does this for Bun's. */
function watchFetch() {
  const sets = new WeakMap();
  subscribe("undici:request:create", ({ request }) => {
    if (!request.upgrade) sets.set(request, scope.getStore()?.unanswered?.add(request));
  });
  for (const end of ["headers", "error"]) subscribe(`undici:request:${end}`, ({ request }) => {
    sets.get(request)?.delete(request);
  });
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

/** One HTTP/2 connection carries many requests, and the gate would give them all to the test in its lane. */
function watchHttp2() {
  const http2 = require("node:http2");
  http2.connect = new Proxy(http2.connect, {
    apply(connect, self, args) {
      const [session, opener] = [connect.apply(self, args), guard.token];
      const { request } = session;
      session.request = (...given) => {
        if (guard.token === opener || !taken.has(opener) || (guard.token === thisProcess && taken.size === 1)) {
          return request.apply(session, given);
        }
        throw guard.refusal("replayer: this HTTP/2 session is another running test's. Give each test a client of its own");
      };
      return session;
    },
  });
  require("node:module").syncBuiltinESMExports();
}
