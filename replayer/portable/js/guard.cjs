// What this process knows of its gate. variables.py writes the note.
const { AsyncLocalStorage } = require("node:async_hooks");
const net = require("node:net");

const LONGEST_PATH = 4096;
const PROXY = /^(https?|grpc)_proxy$/i;
const { connect } = net.Socket.prototype;
let note, variables;

module.exports = {
  // The npm package runs each test inside this, with a `token` that says whose the traffic is.
  scope: new AsyncLocalStorage(),

  adopt(environ) {
    note = JSON.parse(environ.REPLAYER_GUARD);
    variables = Object.fromEntries(Object.keys(note.changed).map((name) => [name, environ[name]]));
  },

  get note() {
    return note;
  },

  /** The gate came after the process, which has therefore not read its certificate. */
  get isLate() {
    return Boolean(process.env.REPLAYER_ATTACHED);
  },

  get token() {
    return this.scope.getStore()?.token ?? note.token;
  },

  proxyFor(token) {
    return `http://${token ? `${token}:x@` : ""}127.0.0.1:${note.gate[0]}`;
  },

  /** What makes another process's traffic count as `token`'s. */
  variablesFor(token) {
    const given = { ...variables };
    const changed = { ...note.changed };
    for (const name of token === note.token ? [] : Object.keys(given).filter((name) => PROXY.test(name))) {
      given[name] = this.proxyFor(token);
      changed[name] = [changed[name][0], require("node:zlib").crc32(given[name])];
    }
    return { ...given, REPLAYER_GUARD: JSON.stringify({ ...note, token, changed }) };
  },

  dial() {
    return connect.call(new net.Socket(), note.gate[0], "127.0.0.1");
  },

  /** Calls `then` with "direct", a port of the gate's, or why it is refused. `request` gives a method and a path. */
  ask(host, port, request, then) {
    const line = this.dial();
    const scope = this.scope.getStore();
    const isLoopback = /^(localhost$|127\.|::1$)/.test(host);
    let answer = "";
    line.on("data", (data) => (answer += data)).on("error", () => {});
    line.on("close", () => then(answer.trim() || (isLoopback ? "direct" : "replayer: the test run has ended")));
    line.on("connect", () => {
      const { method, path } = (isLoopback && request()) || {};
      const announced = method ? ` ${method} ${path}`.replace(/[^ -~].*/s, "").slice(0, LONGEST_PATH) : "";
      line.write(`STEER ${(scope?.token ?? note.token) || "-"} ${port} ${host}${announced}\n`);
    });
  },

  refusal(answer) {
    return Object.assign(new Error(answer), { code: "ECONNREFUSED", syscall: "connect" });
  },

  trust() {
    const tls = require("node:tls");
    const read = (file) => require("node:fs").readFileSync(file, "utf8");
    const ours = read(note.gate[1]);
    if (tls.setDefaultCACertificates) return tls.setDefaultCACertificates([...tls.getCACertificates(), ours]);
    // A context that gets a certificate of its own loses the extra ones.
    const [extra] = note.changed.NODE_EXTRA_CA_CERTS;
    const added = extra && require("node:fs").existsSync(extra) ? `${ours}\n${read(extra)}` : ours;
    const { createSecureContext } = tls;
    tls.createSecureContext = (options) => {
      const made = createSecureContext(options);
      if (!options?.ca) made.context.addCACert(added);
      return made;
    };
  },
};
