// Loaded by Node child processes, through NODE_OPTIONS: their fetch ignores proxy variables.
const net = require("node:net");

const connect = net.Socket.prototype.connect;

function proxyPort(host) {
  const proxy = /127\.0\.0\.1:(\d+)$/.exec(process.env.https_proxy ?? "");
  const direct = ["localhost", "::1", "::", "0.0.0.0", ...(process.env.NO_PROXY ?? "").split(",")].filter(Boolean);
  const isDirect = host.startsWith("127.") || direct.some((name) => `.${host}`.endsWith(`.${name.replace(/^\./, "")}`));
  return proxy && !isDirect ? Number(proxy[1]) : null;
}

net.Socket.prototype.connect = function (...args) {
  const given = Array.isArray(args[0]) ? args[0] : args;
  const options = typeof given[0] === "object" ? given[0] : { port: given[0], host: given[1] };
  const port = !options.path && typeof options.host === "string" && proxyPort(options.host);
  if (!port) return connect.apply(this, args);
  const listeners = given.filter((item) => typeof item === "function");
  return connect.call(this, { ...options, host: "127.0.0.1", port, family: 4 }, ...listeners);
};
