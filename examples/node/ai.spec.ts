// Vercel's AI SDK under vitest. Replaying needs no server and no key.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { cassette } from "replayer-test";
import { describe, expect, test } from "vitest";
import { z } from "zod";

// llama.cpp, where the cassette was recorded.
const local = createOpenAI({ baseURL: "http://127.0.0.1:18081/v1" });
const model = createOpenAI({ apiKey: "test-key" }).chat("gpt-4.1");

describe.concurrent("ai", () => {
  test("runs a tool loop", cassette(async (replay) => {
    const inputSchema = z.object({ city: z.string() });
    const result = streamText({
      model: local.chat("smollm2"),
      prompt: "What is the time in Paris?",
      tools: { get_time: tool({ description: "Tell the time in a city", inputSchema, execute: async () => "noon" }) },
      // The model is too small to decide on a tool by itself.
      prepareStep: ({ stepNumber }) => ({ toolChoice: stepNumber ? "none" : "required" }),
      stopWhen: stepCountIs(2),
      temperature: 0,
      maxOutputTokens: 60,
    });
    expect(await result.text).toContain("noon");
    expect((await replay.requests())[1].json.messages.at(-1)).toMatchObject({ role: "tool", content: "noon" });
  }));

  test.for([
    { option: { maxOutputTokens: 5 }, body: { max_tokens: 5 } },
    { option: { topP: 0.5 }, body: { top_p: 0.5, temperature: "<absent>" } },
    { option: { stopSequences: ["END"] }, body: { stop: ["END"] } },
  ])("sends $option", cassette(async (replay, { option, body }) => {
    await replay.expect({ path: "/chat/completions", body, reply: "Hi" });
    expect((await generateText({ model, prompt: "Hello", ...option })).text).toBe("Hi");
  }));

  test("hangs up when it is aborted", cassette(async (replay) => {
    await replay.answerAny("A long story");
    await replay.faults.hold({ after: 2 });
    const controller = new AbortController();
    for await (const _ of streamText({ model, prompt: "Go on", abortSignal: controller.signal }).textStream) {
      controller.abort();
    }
    await replay.waitForHangup();
  }));

  test("is caught sending another field", cassette({ problem: /\$\.seed/ }, async (replay) => {
    await replay.expect({ path: "/chat/completions", body: { seed: 1 } });
    await expect(generateText({ model, prompt: "Hello", seed: 2 })).rejects.toThrow();
  }));
});
