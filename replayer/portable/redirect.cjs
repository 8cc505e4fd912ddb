// Loaded by Node through NODE_OPTIONS, by Bun through BUN_OPTIONS, and by the npm package where it starts the server.
// Like child.py, it has the gate decide where each connection goes.
const HOOKS = Symbol.for("replayer.hooks");

if (process.env.REPLAYER_GUARD && !process[HOOKS]) {
  const guard = require("./js/guard.cjs");
  guard.adopt(process.env);
  require("./js/clock.cjs");
  if (process.env.REPLAYER_HIDDEN_FILES) require("./js/hidden_files.cjs");
  require("./js/sockets.cjs");
  require("./js/children.cjs");
  if (process.versions.bun) require("./js/bun.cjs");
  // A worker's process may have started before there was a gate.
  if (!require("node:worker_threads").isMainThread && guard.isLate) guard.trust();
  process[HOOKS] = { guard, forTests: () => require("./js/lanes.cjs") };
}
