// A test suite in another language. `npm test` starts `replayer serve --control`, which sets REPLAYER_URL.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import OpenAI from "openai";

async function control(method, path, body) {
  const url = `${process.env.REPLAYER_URL}/__replayer/playbacks${path}`;
  const reply = await fetch(url, { method, body: JSON.stringify(body) });
  assert.ok(reply.ok, await reply.clone().text());
  return reply.json();
}

async function open(options) {
  const { id, url } = await control("POST", "", options);
  return {
    client: new OpenAI({ baseURL: `${url}/v1`, apiKey: "unused" }),
    requests: async () => (await control("GET", `/${id}/requests`)).requests,
    close: () => control("DELETE", `/${id}`),
  };
}

async function ask(client, question) {
  const parameters = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
  const tool = { name: "get_time", description: "Tell the time in a city", parameters, strict: true };
  const messages = [{ role: "user", content: question }];
  const tools = [{ type: "function", function: tool }];

  async function turn(tool_choice) {
    const options = { model: "smollm2", messages, tools, tool_choice, temperature: 0, max_tokens: 60, stream: true };
    const deltas = [];
    for await (const chunk of await client.chat.completions.create(options)) deltas.push(chunk.choices[0].delta);
    return deltas;
  }

  const parts = (await turn("required")).flatMap((delta) => delta.tool_calls ?? []);
  const { id, type } = parts[0];
  const call = { name: parts[0].function.name, arguments: parts.map((part) => part.function.arguments).join("") };
  messages.push({ role: "assistant", tool_calls: [{ id, type, function: call }] });
  messages.push({ role: "tool", tool_call_id: id, content: "noon" });
  return (await turn("none")).map((delta) => delta.content ?? "").join("");
}

describe("playbacks run side by side", { concurrency: true }, () => {
  test("the cassette that Python recorded replays", async () => {
    const playback = await open({ cassette: "chat-tool-loop.json" });
    assert.match(await ask(playback.client, "What is the time in Paris?"), /noon/);
    assert.deepEqual(await playback.close(), { ok: true, problems: [] });
  });

  test("a changed request is caught with its path", async () => {
    const playback = await open({ cassette: "chat-tool-loop.json" });
    await assert.rejects(ask(playback.client, "What is the time in Rome?"));
    assert.match((await playback.close()).problems[0], /\$\.messages\[0\]\.content/);
  });

  test("a script needs no cassette", async () => {
    const playback = await open({ script: { answer_any: "Hi" } });
    assert.equal((await playback.client.responses.create({ model: "gpt-5", input: "Hello", top_p: 0.5 })).output_text, "Hi");
    assert.equal((await playback.requests())[0].json.top_p, 0.5);
    assert.ok((await playback.close()).ok);
  });
});
