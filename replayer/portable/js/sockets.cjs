// node:net, and so node:tls, node:http, node:http2 and Node's fetch. They ignore proxy variables.
const { subscribe } = require("node:diagnostics_channel");
const net = require("node:net");
const guard = require("./guard.cjs");

const { connect } = net.Socket.prototype;
// By origin, fetch's latest request. Only its path shows whether a script can answer for a closed loopback port.
const fetched = new Map();

subscribe("undici:request:create", ({ request }) => {
  const [, host, port] = /\/\/\[?(.+?)\]?:(\d+)\/?$/.exec(request.origin) ?? [];
  if (port) fetched.set(`${host} ${port}`, { method: request.method, path: request.path });
});

net.Socket.prototype.connect = function steeredConnect(...args) {
  const given = Array.isArray(args[0]) ? args[0] : args;
  const options = typeof given[0] === "object" ? given[0] : { port: given[0], host: given[1] };
  const port = Number(options?.port);
  if (!(port > 0) || options.path) return connect.apply(this, args);
  const host = typeof options.host === "string" && options.host ? options.host : "localhost";
  const event = process.versions.bun && this.encrypted ? "secureConnect" : "connect";
  for (const listener of given.filter((item) => typeof item === "function")) this.once(event, listener);
  // Writes wait while this is set. Node itself revives a socket that is connected again.
  if (this.destroyed) this._undestroy();
  this.connecting = true;
  const scope = guard.scope.getStore();
  // By the time of the question, node:http has given the socket its request.
  const request = () => this._httpMessage ?? fetched.get(`${host} ${port}`);
  guard.ask(host, port, request, (answer) => {
    if (this.destroyed) return;
    if (answer === "direct") {
      if (scope) scope.hasGoneDirect = true;
      connect.call(this, { ...options, host });
    } else if (Number(answer)) {
      // Bun takes the name to verify from these options, and Node from the first ones.
      const servername = options.servername || (net.isIP(host) ? undefined : host);
      connect.call(this, { ...options, servername, host: "127.0.0.1", port: Number(answer), family: 4 });
    } else this.destroy(guard.refusal(answer));
  });
  return this;
};
