// Sets a JavaScript process's clock and zone, as clock.py does a Python one's. Fake timers lie over it.
const KEY = Symbol.for("replayer.clock");

function install() {
  const RealDate = Date;
  const state = { shift: 0, zone: process.env.TZ };
  const now = () => RealDate.now() + state.shift;
  globalThis.Date = new Proxy(RealDate, {
    construct: (target, args, made) => Reflect.construct(target, args.length ? args : [now()], made),
    apply: () => new RealDate(now()).toString(),
    get: (target, name, receiver) => (name === "now" ? state.now ?? now : Reflect.get(target, name, receiver)),
    // A test may put a spy on `Date.now`.
    set: (target, name, value) => (name === "now" ? ((state.now = value), true) : Reflect.set(target, name, value)),
  });
  return (globalThis[KEY] = state);
}

// `setting` is spelled as REPLAYER_CLOCK is. An empty one gives the real clock and the process's own zone back.
function setClock(setting) {
  if (!setting && !globalThis[KEY]) return;
  const state = globalThis[KEY] ?? install();
  const [seconds, zone] = (setting || "0").split(" ");
  state.shift = Math.round(Number(seconds) * 1000);
  if (zone || state.zone) process.env.TZ = zone || state.zone;
  else delete process.env.TZ;
}

setClock(process.env.REPLAYER_CLOCK);
module.exports = { setClock };
