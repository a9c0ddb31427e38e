import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { type TestContext, test } from "node:test";
import { generateText, streamText, ToolLoopAgent, tool } from "ai";
import { z } from "zod";
import { Supervisor } from "../src/ai.js";
import { searchingModel } from "./model.js";
import { eventually, live, scripted } from "./support.js";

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
  const { steps } = await generateText({
    model,
    tools,
    prompt,
    ...supervisor.watch({ sessionId }),
  });
  assert.deepEqual(warnings(), [0, 0, 0, 0, 1, 1]);
  assert.equal(supervisor.stopOf(steps)?.strategy, "exact_repeat");
  assert.ok(await supervisor.emitter.flush(60_000));
  assert.equal(supervisor.emitter.stats.sent, 7, "six calls and the end");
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

test("an agent's runs are sessions of their own, with each call, its tokens and an end", async (t) => {
  const events: Record<string, unknown>[] = [];
  const url = await scripted(t, (response, body) => {
    events.push(
      ...body
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line)),
    );
    response.end();
  });
  const supervisor = new Supervisor({ url });
  const model = searchingModel(async (step) => `topic ${step}`);
  const agent = new ToolLoopAgent({ model, tools, ...supervisor.watch({ maxSteps: 2 }) });
  await agent.generate({ prompt });
  await agent.generate({ prompt });
  await supervisor.close();
  assert.equal(new Set(events.map((event) => event.session_id)).size, 2);
  assert.deepEqual(
    events.slice(3).map(({ type, seq, args, output, tokens }) => [type, seq, args, output, tokens]),
    [
      [undefined, 0, { query: "topic 2" }, "A page about topic 2", 15],
      [undefined, 1, { query: "topic 3" }, "A page about topic 3", 15],
      ["session_end", 2, undefined, undefined, undefined],
    ],
  );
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
