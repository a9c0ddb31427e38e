import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Supervisor } from "../src/ai.js";

/** Options for a test that needs a real gateway and worker. */
export const live = {
  skip: !process.env.LOOPWARDEN_URL && "set LOOPWARDEN_URL to a gateway that has a worker",
};

export function vectors(name: string) {
  const file = new URL(`../../../../schemas/vectors/${name}.json`, import.meta.url);
  const all = JSON.parse(readFileSync(file, "utf8"));
  assert.equal(all.version, 1);
  assert.ok(all.cases.length > 0);
  return all;
}

export async function eventually(condition: () => unknown): Promise<void> {
  const deadline = Date.now() + 60_000;
  while (!condition()) {
    assert.ok(Date.now() < deadline, `still not so: ${condition}`);
    await setTimeout(5);
  }
}

/** Stands in for a gateway where a test has to choose its answers. Returns its URL. */
export async function scripted(
  t: TestContext,
  answer: (response: ServerResponse, body: string) => void,
): Promise<string> {
  const server = createServer(async (request, response) => answer(response, await text(request)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A supervisor, and the events that it has sent once it is closed. */
export async function recorded(t: TestContext) {
  const events: Record<string, unknown>[] = [];
  const url = await scripted(t, (response, body) => {
    for (const line of body.split("\n").filter(Boolean)) events.push(JSON.parse(line));
    response.end();
  });
  return { supervisor: new Supervisor({ url }), events };
}

/** The stream that a gateway sends. */
export function stream(standing: object[], news: object[] = []): string {
  return [
    ...standing.map((stop) => `event: standing\ndata: ${JSON.stringify(stop)}`),
    "event: ready",
    ...news.map((decision) => `data: ${JSON.stringify(decision)}`),
    "",
  ].join("\n\n");
}
