// Sets a JavaScript process's clock and zone, as clock.py does a Python one's. Fake timers lie over it.
const { readFileSync } = require("node:fs");
const vm = require("node:vm");
const guard = require("./guard.cjs");

const [inherited = "", inheritedZone] = (process.env.REPLAYER_CLOCK ?? "").split(" ");
// The clocks of the tests that are running, the latest last.
const running = [];
const NativeDate = Date;
const ours = new WeakSet();
let ownZone;
let isFaked = () => false;

/** What no test has started goes by the latest one's. */
function inForce() {
  const scope = guard.scope.getStore();
  return scope?.lane ? scope.clock : running.at(-1);
}

/** In seconds. The server moves a test's clock on to each reply's time, and keeps it in a file. */
function shift() {
  const clock = inForce();
  try {
    if (clock) clock.shift = Number(readFileSync(clock.file, "latin1")) || clock.shift;
  } catch {
    // Its playback has just been closed.
  }
  return clock?.shift ?? Number(inherited);
}

/** In one realm. jest gives each test file its own. */
function install(realm) {
  const RealDate = realm.Date;
  if (ours.has(RealDate) || RealDate.name !== "Date" || !/native code/.test(RealDate)) return;
  const realNow = RealDate.now;
  const now = () => realNow() + (isFaked(realNow()) ? 0 : Math.round(shift() * 1000));
  const SetDate = new Proxy(RealDate, {
    construct: (target, args, made) => Reflect.construct(target, args.length ? args : [now()], made),
    apply: () => new RealDate(now()).toString(),
    // A test may put a spy on `Date.now`.
    get: (target, name, receiver) => (name === "now" && target.now === realNow ? now : Reflect.get(target, name, receiver)),
  });
  ours.add((realm.Date = RealDate.prototype.constructor = SetDate));
  const formats = realm.Intl.DateTimeFormat.prototype;
  const [{ get }, { formatToParts }] = [Object.getOwnPropertyDescriptor(formats, "format"), formats];
  Object.defineProperty(formats, "format", {
    get() {
      const format = get.call(this);
      return (moment = now()) => format(moment);
    },
  });
  formats.formatToParts = function (moment = now()) {
    return formatToParts.call(this, moment);
  };
  if (process.versions.bun) yieldToBunsFakes();
}

/** They change the native clock beneath ours. So they start from ours, which then adds nothing. */
function yieldToBunsFakes() {
  const { jest, vi, setSystemTime } = require("bun:test");
  isFaked = (now) => jest.isFakeTimers?.() || Math.abs(now - performance.timeOrigin - performance.now()) > 1000;
  for (const fakes of [jest, vi].filter((fakes) => fakes?.useFakeTimers)) {
    const { useFakeTimers } = fakes;
    fakes.useFakeTimers = (options) => {
      const now = Date.now();
      const result = useFakeTimers.call(fakes, options);
      if (options?.now === undefined) setSystemTime(now);
      return result;
    };
  }
}

function setZone(zone) {
  if (zone) process.env.TZ = zone;
  else delete process.env.TZ;
}

/** For one test, whose `realm` may be its own. Returns how to end that. */
exports.enter = (clock, realm) => {
  for (const each of new Set([globalThis, realm])) install(each);
  if (!running.length) ownZone = process.env.TZ;
  running.push(clock);
  setZone(clock.zone || ownZone);
  return () => {
    running.splice(running.indexOf(clock), 1);
    setZone(running.at(-1)?.zone || ownZone);
  };
};

/** The name of this process's zone if it has set one, and its offset in seconds. bun test takes UTC by itself. */
exports.zone = () => [process.env.TZ ?? "", -60 * new NativeDate().getTimezoneOffset() || 0];

exports.variablesForChild = () => {
  const zone = inForce()?.zone ?? inheritedZone ?? "";
  return inForce() || inherited ? { REPLAYER_CLOCK: `${shift()} ${zone}` } : {};
};

if (inherited) {
  install(globalThis);
  if (inheritedZone) setZone(inheritedZone);
  const { createContext } = vm;
  vm.createContext = (...given) => {
    const context = createContext(...given);
    install(vm.runInContext("globalThis", context));
    return context;
  };
}
