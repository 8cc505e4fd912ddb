// Calls to the control API of `replayer serve --control`.
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { outside } from "./scope.js";

export class ReplayerError extends Error {
  name = "ReplayerError";
}

/** Not through fetch, which tests replace. */
export async function control(method, path, body) {
  const url = `${process.env.REPLAYER_URL}/__replayer/playbacks${path}`;
  const reply = await new Promise((resolve, reject) => {
    outside(() => request(url, { method, agent: false }, resolve)).on("error", reject).end(JSON.stringify(body));
  });
  const result = await json(reply);
  if (reply.statusCode >= 400) throw new ReplayerError(result.error);
  return result;
}
