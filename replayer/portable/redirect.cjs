// Loaded by Node child processes, through NODE_OPTIONS: their clients ignore proxy variables.
// Like child.py, it asks the gate where each connection goes.
const { AsyncLocalStorage } = require("node:async_hooks");
const { subscribe } = require("node:diagnostics_channel");
const net = require("node:net");

const LONGEST_PATH = 4096;
const { gate, token } = JSON.parse(process.env.REPLAYER_GUARD || "{}");
const connect = net.Socket.prototype.connect;
// The npm package runs each test inside this, so that the gate can tell which playback a connection is for.
const playback = new AsyncLocalStorage();

// By origin, fetch's latest request. Only its path shows whether a script can answer for a closed loopback port.
const fetched = new Map();

function noteFetch({ request }) {
  const [, host, port] = /\/\/\[?(.+?)\]?:(\d+)\/?$/.exec(request.origin) ?? [];
  if (port) fetched.set(`${host} ${port}`, { method: request.method, path: request.path });
}

function ask(socket, host, port, then) {
  const line = connect.call(new net.Socket(), gate[0], "127.0.0.1");
  const isLoopback = /^(localhost$|127\.|::1$)/.test(host);
  let answer = "";
  line.on("data", (data) => (answer += data)).on("error", () => {});
  line.on("close", () => then(answer.trim() || (isLoopback ? "direct" : "replayer: the test run has ended")));
  const question = `STEER ${playback.getStore()?.id || token || "-"} ${port} ${host}`;
  // By now node:http has given the socket its request.
  line.on("connect", () => {
    const request = socket._httpMessage ?? fetched.get(`${host} ${port}`);
    const announced = isLoopback && request ? ` ${request.method} ${request.path}` : "";
    line.write(`${question}${announced.replace(/[^ -~].*/s, "").slice(0, LONGEST_PATH)}\n`);
  });
}

function steeredConnect(...args) {
  const given = Array.isArray(args[0]) ? args[0] : args;
  const options = typeof given[0] === "object" ? given[0] : { port: given[0], host: given[1] };
  if (!options || options.path || !(Number(options.port) > 0)) return connect.apply(this, args);
  const host = typeof options.host === "string" && options.host ? options.host : "localhost";
  // The control API's calls, two for each test, need no question.
  const isOwnCall = host === "127.0.0.1" && Number(options.port) === gate[0] && !token && !playback.getStore();
  if (isOwnCall) return connect.apply(this, args);
  for (const listener of given.filter((item) => typeof item === "function")) this.once("connect", listener);
  // Writes wait while this is set. Node itself revives a socket that is connected again.
  if (this.destroyed) this._undestroy();
  this.connecting = true;
  ask(this, host, Number(options.port), (answer) => {
    if (this.destroyed) return;
    if (answer === "direct") connect.call(this, { ...options, host });
    else if (Number(answer)) connect.call(this, { ...options, host: "127.0.0.1", port: Number(answer), family: 4 });
    else this.destroy(Object.assign(new Error(answer), { code: "ECONNREFUSED", syscall: "connect" }));
  });
  return this;
}

if (gate) {
  net.Socket.prototype.connect = steeredConnect;
  subscribe("undici:request:create", noteFetch);
  process[Symbol.for("replayer.playback")] = playback;
}
