import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { type TestContext, test } from "node:test";
import { generateText, streamText, ToolLoopAgent, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";
import { Supervisor } from "../src/ai.js";
import { searchingModel, usage } from "./model.js";
import { eventually, live, recorded, scripted } from "./support.js";

const prompt = "Find the report.";
const search = (execute: (input: { query: string }) => string) => ({
  search: tool({ inputSchema: z.object({ query: z.string() }), execute }),
});
const tools = search(({ query }) => `A page about ${query}`);

async function looping(t: TestContext) {
  const supervisor = new Supervisor({ agent: "researcher" });
  t.after(() => supervisor.close());
  assert.ok(await supervisor.subscriber.ready(60_000));
  const sessionId = randomUUID();
  const level = () => supervisor.subscriber.standing(sessionId)?.action;
  // Like a real model, it takes longer over a step than a worker takes over a call.
  const model = searchingModel(async (step) => {
    if (step === 3) await eventually(() => level() === "warn");
    if (step === 5) await eventually(() => level() === "stop");
    return "report";
  });
  const warnings = () =>
    [...model.doGenerateCalls, ...model.doStreamCalls].map(
      (request) => JSON.stringify(request.prompt).split("[Loopwarden]").length - 1,
    );
  return { supervisor, sessionId, model, warnings };
}

test("generateText: a looping model is warned once and then stopped", live, async (t) => {
  const { supervisor, sessionId, model, warnings } = await looping(t);
  const { steps, responseMessages } = await generateText({
    model,
    tools,
    prompt,
    ...supervisor.watch({ sessionId }),
  });
  assert.deepEqual(warnings(), [0, 0, 0, 0, 1, 1]);
  assert.equal(responseMessages.map(({ role }) => role).join(""), "assistanttool".repeat(6));
  assert.equal(supervisor.stopOf(steps)?.strategy, "exact_repeat");
  assert.ok(await supervisor.emitter.flush(60_000));
  assert.equal(supervisor.emitter.stats.sent, 13, "six turns, their calls and the end");
});

test("streamText: so is one whose tool keeps throwing", live, async (t) => {
  const { supervisor, sessionId, model, warnings } = await looping(t);
  const failing = search(() => {
    throw new Error("the index is locked");
  });
  const result = streamText({ model, tools: failing, prompt, ...supervisor.watch({ sessionId }) });
  assert.equal(supervisor.stopOf(await result.steps)?.action, "stop");
  assert.equal(warnings().at(-1), 1);
});

test("an agent's runs are sessions of their own, with tokens on the turns alone", async (t) => {
  const { supervisor, events } = await recorded(t);
  const model = searchingModel(async (step) => `topic ${step}`);
  const agent = new ToolLoopAgent({ model, tools, ...supervisor.watch({ maxSteps: 2 }) });
  await agent.generate({ prompt });
  await agent.generate({ prompt });
  await supervisor.close();
  assert.equal(new Set(events.map((event) => event.session_id)).size, 2);
  assert.deepEqual(
    events.slice(5).map(({ type, seq, args, output, tokens }) => [type, seq, args, output, tokens]),
    [
      ["model_turn", 0, undefined, undefined, 15],
      [undefined, 1, { query: "topic 2" }, "A page about topic 2", undefined],
      ["model_turn", 2, undefined, undefined, 15],
      [undefined, 3, { query: "topic 3" }, "A page about topic 3", undefined],
      ["session_end", 4, undefined, undefined, undefined],
    ],
  );
  const names = [
    "text",
    "model",
    "provider",
    "input_tokens",
    "cached_input_tokens",
    "output_tokens",
  ];
  assert.deepEqual(
    names.map((name) => events[0]?.[name]),
    ["", "gpt-4o", "openai.responses", 10, 4, 5],
  );
});

test("a chat has its replies, redacted, a stated cost, and a person's answers", async (t) => {
  const { supervisor, events } = await recorded(t);
  const model = new MockLanguageModelV4({
    doGenerate: {
      content: [
        { type: "reasoning", text: "Easy." },
        { type: "text", text: "DB_PASSWORD=hunter2" },
      ],
      finishReason: { unified: "stop", raw: undefined },
      providerMetadata: { gateway: { cost: "0.25" } },
      usage,
      warnings: [],
    },
  });
  const asked = { role: "user", content: prompt } as const;
  const history = [asked, { role: "assistant", content: "Which?" } as const, asked];
  await generateText({ model, messages: [asked], ...supervisor.watch() });
  await generateText({ model, messages: history, ...supervisor.watch() });
  const streaming = searchingModel(async () => "report");
  await streamText({
    model: streaming,
    tools,
    messages: history,
    ...supervisor.watch({ maxSteps: 1 }),
  }).consumeStream();
  await supervisor.close();
  assert.equal(
    events.map(({ type }) => type ?? "call").join(" "),
    "model_turn session_end user_turn model_turn session_end user_turn model_turn call session_end",
  );
  assert.match(String(events[0]?.text), /^DB_PASSWORD=\[redacted [^\]]+\]\nEasy\.$/);
  assert.equal(events[0]?.cost_usd, 0.25);
});

for (const failing of [0, 1]) {
  test(`a request that fails at step ${failing} is a turn, and ends the run`, async (t) => {
    const { supervisor, events } = await recorded(t);
    const settings = () => {
      const model = searchingModel(async (step) => {
        if (step === failing) throw new Error("too long");
        return "report";
      });
      return { model, tools, prompt, ...supervisor.watch() };
    };
    await assert.rejects(generateText(settings()), /too long/);
    await streamText({ ...settings(), onError: () => {} }).consumeStream();
    await supervisor.close();
    const expected = [...Array(2 * failing).fill("ok"), "error Error: too long", "failure"];
    assert.deepEqual(
      events.map(({ status, text, outcome }) => outcome ?? `${status} ${text ?? ""}`.trim()),
      [...expected, ...expected],
    );
  });
}

test("the gateway prices the turns, so a cost bound stops a run", live, async (t) => {
  const { supervisor, sessionId } = await looping(t);
  supervisor.emitter.session(sessionId).start({ bounds: { max_cost_usd: 0.0002 } });
  const model = searchingModel(async (step) => {
    if (step === 3) await eventually(() => supervisor.subscriber.isStopped(sessionId));
    return `topic ${step}`; // each reply costs $0.00007
  });
  const { steps } = await generateText({
    model,
    tools,
    prompt,
    ...supervisor.watch({ sessionId }),
  });
  assert.equal(supervisor.stopOf(steps)?.strategy, "bound_cost");
});

test("while Loopwarden is away the run goes on, up to its cap", async (t) => {
  const url = await scripted(t, (response) => response.writeHead(503).end());
  const supervisor = new Supervisor({ url, onError: () => {} });
  t.after(() => supervisor.close());
  const model = searchingModel(async () => "report");
  const { steps } = await generateText({
    model,
    tools,
    prompt,
    ...supervisor.watch({ maxSteps: 9 }),
  });
  assert.deepEqual([steps.length, supervisor.stopOf(steps)], [9, undefined]);
});
