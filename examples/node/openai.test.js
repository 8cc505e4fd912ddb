// The OpenAI SDK under `node --test`. Replaying needs no server and no key.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import OpenAI from "openai";
import { ResponsesWS } from "openai/resources/responses/ws";
import { cassette } from "replayer-test";

// llama.cpp, where the cassettes were recorded, and ../socket_server.py in front of it.
const local = new OpenAI({ baseURL: "http://127.0.0.1:18081/v1" });
const localSockets = new OpenAI({ baseURL: "http://127.0.0.1:18082/v1" });
const openai = new OpenAI({ apiKey: "test-key" });

const parameters = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const getTime = { name: "get_time", description: "Tell the time in a city", parameters };
const question = { role: "user", content: "What is the time in Paris?" };

describe("OpenAI", { concurrency: true }, () => {
  test("runs a tool loop", cassette(async (replay) => {
    const messages = [question];
    const options = { model: "smollm2", tools: [{ type: "function", function: getTime }], temperature: 0, max_tokens: 60 };
    const turn = (tool_choice) => local.chat.completions.stream({ ...options, messages, tool_choice }).finalMessage();

    const [call] = (await turn("required")).tool_calls;
    messages.push({ role: "assistant", tool_calls: [call] }, { role: "tool", tool_call_id: call.id, content: "noon" });
    assert.match((await turn("none")).content, /noon/);
    assert.equal((await replay.requests()).length, 2);
  }));

  test("continues on one WebSocket", cassette(async (replay) => {
    const socket = new ResponsesWS(localSockets);
    async function turn(fields) {
      socket.send({ type: "response.create", model: "smollm2", tools: [{ type: "function", ...getTime }], ...fields });
      return (await socket.emitted("response.completed")).response;
    }

    const first = await turn({ input: [question] });
    const result = { type: "function_call_output", call_id: first.output[0].call_id, output: "noon" };
    const second = await turn({ input: [result], previous_response_id: first.id });
    socket.close();
    assert.match(second.output[0].content[0].text, /noon/);
    const [connection, ...others] = await replay.requests();
    assert.deepEqual([connection.frames[1].json.previous_response_id, others], [first.id, []]);
  }));

  for (const [options, request_headers] of [
    [{}, { authorization: "Bearer test-key", "openai-project": "<absent>" }],
    [{ project: "blue" }, { "openai-project": "blue" }],
    [{ defaultHeaders: { "X-Trace": "on" } }, { "x-trace": "on" }],
  ]) {
    test(`sends ${Object.keys(request_headers)}`, cassette(async (replay) => {
      await replay.expect({ path: "/responses", body: { input: "Hello" }, request_headers, reply: "Hi" });
      const response = await openai.withOptions(options).responses.create({ model: "gpt-5", input: "Hello" });
      assert.equal(response.output_text, "Hi");
    }));
  }

  test("hangs up when its reader stops", cassette(async (replay) => {
    await replay.answerAny("A long story");
    await replay.faults.hold({ after: 1 });
    for await (const _ of await openai.responses.create({ model: "gpt-5", input: "Go on", stream: true })) break;
    await replay.waitForHangup();
  }));
});
