// Bun's own clients, which use no node:net. Each is sent through the gate as its proxy.
const guard = require("./guard.cjs");

function proxy(token = guard.token) {
  // Bun lets these overrule a proxy that it is given.
  for (const name of guard.note.hidden ? [] : ["NO_PROXY", "no_proxy"]) {
    if (process.env[name] !== "replayer.invalid") process.env[name] = "replayer.invalid";
  }
  return guard.proxyFor(token);
}

const { fetch } = globalThis;
globalThis.fetch = Object.assign(function (input, options) {
  // An unmarked test's child goes by the proxy variables, which may be its own.
  if (options?.unix || guard.note.hidden) return fetch(input, options);
  const { token, unanswered } = guard.scope.getStore()?.lane?.pooled ?? {};
  const ours = { proxy: proxy(token) };
  const reply = options instanceof Request ? fetch(new Request(input, options), ours) : fetch(input, { ...options, ...ours });
  unanswered?.add(reply);
  return reply.finally(() => unanswered?.delete(reply));
}, { preconnect() {} });

globalThis.WebSocket = require("undici").WebSocket = new Proxy(WebSocket, {
  construct(Native, [url, given], target) {
    const options = typeof given === "object" && !Array.isArray(given) ? given : given && { protocols: [given].flat() };
    return Reflect.construct(Native, [url, /^wss?\+unix:/.test(url) ? given : { ...options, proxy: proxy() }], target);
  },
});

// Bun puts a module of its own in place of `ws`, and lets nothing replace that. It sets `_req` before it connects.
Object.defineProperty(require("ws").prototype, "_req", {
  configurable: true,
  set(request) {
    Object.defineProperty(this, "_req", { value: request, writable: true, configurable: true, enumerable: true });
    if (!request || request instanceof require("node:http").ClientRequest || /^wss?\+unix:/.test(this.url)) return;
    const fields = Object.getOwnPropertySymbols(request).map((key) => request[key]);
    const options = fields.find((field) => field?.protocols && "maxPayload" in field);
    if (!options) throw guard.refusal(`replayer: the ws module of Bun ${Bun.version} can't be captured. Use WebSocket`);
    options.proxy = proxy();
  },
});

const { connect } = Bun;
Bun.connect = async (options) => {
  const { hostname, port, tls } = options;
  if (!hostname || !port) return connect(options);
  const answer = await new Promise((resolve) => guard.ask(hostname, port, () => {}, resolve));
  if (answer === "direct") return connect(options);
  if (!Number(answer)) throw guard.refusal(answer);
  return connect({ ...options, hostname: "127.0.0.1", port: Number(answer), tls: tls && { serverName: hostname, ...tls } });
};
