// Calls to the control API of `replayer serve --control`. Not through fetch or node:http, which tests replace.
const { ReplayerError } = require("./errors.js");
const { guard } = require("./server.js");

const idle = new Set();

function newConnection() {
  const socket = guard.dial().setNoDelay();
  return socket.on("error", () => {}).on("close", () => idle.delete(socket));
}

async function control(method, path, body = {}) {
  const [socket = newConnection()] = idle;
  idle.delete(socket);
  const json = JSON.stringify(body);
  const head = `${method} /__replayer/playbacks${path} HTTP/1.1\r\nhost: 127.0.0.1:${guard.note.gate[0]}`;
  socket.ref().write(`${head}\r\ncontent-length: ${Buffer.byteLength(json)}\r\n\r\n${json}`);
  const { status, text } = await replyOn(socket);
  idle.add(socket.unref());
  const result = JSON.parse(text);
  if (status >= 400) throw new ReplayerError(result.error?.message ?? result.error);
  return result;
}

function replyOn(socket) {
  return new Promise((resolve, reject) => {
    const lose = () => reject(new ReplayerError("Replayer's server has ended."));
    let data = Buffer.alloc(0);
    socket.on("close", lose).on("data", function read(more) {
      data = Buffer.concat([data, more]);
      const start = data.indexOf("\r\n\r\n") + 4;
      const head = data.toString("latin1", 0, start);
      if (data.length - start !== Number(/content-length: (\d+)/i.exec(head)?.[1])) return;
      socket.off("close", lose).off("data", read);
      resolve({ status: Number(head.slice(9, 12)), text: data.toString("utf8", start) });
    });
  });
}

module.exports = { control };
