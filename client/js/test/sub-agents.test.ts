import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { generateText, streamText, ToolLoopAgent, tool } from "ai";
import { z } from "zod";
import { Supervisor } from "../src/ai.js";
import { searchingModel } from "./model.js";
import { eventually, live, recorded } from "./support.js";

const prompt = "Find the report.";

/** An agent whose every step calls a tool that awaits `work`. */
function agent(work: () => PromiseLike<unknown> = async () => {}) {
  const execute = async ({ query }: { query: string }) => {
    await work();
    return `A page about ${query}`;
  };
  const search = tool({ inputSchema: z.object({ query: z.string() }), execute });
  return { model: searchingModel(async (step) => `topic ${step}`), tools: { search } };
}

type Settings = ReturnType<typeof agent> & ReturnType<Supervisor["watch"]>;

const plays: Record<string, (settings: Settings) => PromiseLike<unknown>> = {
  generateText: (settings) => generateText({ ...settings, prompt }),
  streamText: (settings) => streamText({ ...settings, prompt }).consumeStream(),
  ToolLoopAgent: (settings) => new ToolLoopAgent(settings).generate({ prompt }),
};

function parentsIn(events: Record<string, unknown>[]) {
  return Object.fromEntries(events.map((event) => [event.session_id, event.parent_session_id]));
}

for (const [name, play] of Object.entries(plays)) {
  test(`${name}: runs in tools are children, and runs side by side are not`, async (t) => {
    const { supervisor, events } = await recorded(t);
    const run = (sessionId: string, work?: () => PromiseLike<unknown>) =>
      play({ ...agent(work), ...supervisor.watch({ sessionId, maxSteps: 2 }) });
    const family = (id: string) =>
      run(id, () => Promise.all([run(`${id}1`), run(`${id}2`, () => run(`${id}2x`))]));
    await Promise.all([family("a"), family("b")]);
    await run("c");
    await supervisor.close();
    const expected = { a1: "a", a2: "a", a2x: "a2", b1: "b", b2: "b", b2x: "b2" };
    assert.deepEqual(parentsIn(events), { a: undefined, b: undefined, c: undefined, ...expected });
    assert.equal(events[0]?.type, "session_start", "a parent is heard of before its children");
  });
}

test("a run finds its parent through an unwatched one, and never takes its id", async (t) => {
  const { supervisor, events } = await recorded(t);
  const watch = supervisor.watch({ sessionId: "chat", maxSteps: 1 });
  const child = () => generateText({ ...agent(), prompt, ...watch });
  const unwatched = () => generateText({ ...agent(child), prompt });
  await generateText({ ...agent(unwatched), prompt, ...watch });
  await supervisor.close();
  assert.match(JSON.stringify(parentsIn(events)), /^{"chat\/[0-9a-f]{8}":"chat"}$/);
});

test("a run in a callback is no child, and a parent may be named", async (t) => {
  const { supervisor, events } = await recorded(t);
  const settings = (sessionId: string, parentSessionId?: string) => ({
    ...agent(),
    prompt,
    ...supervisor.watch({ sessionId, parentSessionId, maxSteps: 1 }),
  });
  const onStepEnd = async () => void (await generateText(settings("summary")));
  await generateText({ ...settings("lead", "job-7"), onStepEnd });
  await supervisor.close();
  assert.deepEqual(parentsIn(events), { summary: undefined, lead: "job-7" });
});

test("a child ends with its parent, whichever supervisor it has", live, async (t) => {
  const [supervisor, other, sessionId] = [new Supervisor(), new Supervisor(), randomUUID()];
  t.after(() => Promise.all([supervisor.close(), other.close()]));
  assert.ok(await supervisor.subscriber.ready(60_000));
  const stopTheParent = () => {
    supervisor.emitter.emit({ type: "stop", session_id: sessionId });
    return eventually(() => supervisor.subscriber.isStopped(sessionId));
  };
  const ended: unknown[] = [];
  const child = async () => {
    const { steps } = await generateText({ ...agent(stopTheParent), prompt, ...other.watch() });
    ended.push(steps.length, other.stopOf(steps)?.session_id);
  };
  const { steps } = await generateText({
    ...agent(child),
    prompt,
    ...supervisor.watch({ sessionId }),
  });
  assert.deepEqual(ended, [1, sessionId]);
  assert.equal(supervisor.stopOf(steps)?.strategy, "operator");
});
