import assert from "node:assert/strict";
import { test } from "node:test";
import { inForceAfter } from "../src/active.js";
import { halts, isKill, parseDecision } from "../src/decisions.js";
import { faultOf } from "../src/events.js";
import { type Decision, Subscriber } from "../src/index.js";
import { METADATA, Scrubber } from "../src/scrub.js";
import { eventually, scripted, stream, vectors } from "./support.js";

for (const { name, event, valid, field } of vectors("events").cases) {
  test(`events: ${name}`, () => {
    if (valid) assert.equal(faultOf(event), undefined);
    else assert.match(faultOf(event) ?? "", new RegExp(`^\`${field}\``));
  });
}

for (const each of vectors("decisions").cases) {
  test(`decisions: ${each.name}`, () => {
    const decision = parseDecision(JSON.stringify(each.decision));
    const expected = each.valid ? [each.halts, each.is_kill] : undefined;
    assert.deepEqual(decision && [halts(decision), isKill(decision)], expected);
  });
}

for (const { name, value, secret, keeps } of vectors("redaction").cases) {
  test(`redaction: ${name}`, () => {
    if (!secret) return assert.deepEqual(new Scrubber().value(value), value);
    const escaped = JSON.stringify(secret.join("")).slice(1, -1);
    const scrubbed = (text: string) =>
      JSON.stringify(
        new Scrubber().value(JSON.parse(JSON.stringify(value).replaceAll("$SECRET", text))),
      );
    assert.ok(!scrubbed(escaped).includes(escaped));
    for (const kept of keeps) assert.ok(scrubbed(escaped).includes(kept), kept);
    assert.equal(scrubbed(escaped), scrubbed(escaped));
    assert.notEqual(scrubbed(escaped), scrubbed(escaped.replace(/0([^0]*)$/, "1$1")));
  });
}

test("every field but the listed ones is redacted and clipped, in any type of event", () => {
  const listed = vectors("metadata").cases.map(({ name }: { name: string }) => name);
  assert.deepEqual([...METADATA], listed);
  const text = `DB_PASSWORD=hunter2 make,${"a line,".repeat(9000)}`;
  const event = new Scrubber().event({ type: "later", text, steps: [text], model: "gpt-4o" });
  assert.deepEqual([event.type, event.model], ["later", "gpt-4o"]);
  for (const sent of [event.text, event.steps])
    assert.match(String(sent), /\[redacted .*\[clipped /s);
});

const clipping = vectors("clipping");
for (const { name, line, count, first, second, relation } of clipping.cases) {
  test(`clipping: ${name}`, () => {
    const lines = Array.from({ length: count }, (_, n) => line.replace("$N", n)).join("");
    const [a, b] = [first, second].map((middle) => {
      const text = String(
        new Scrubber({ maxBytes: clipping.max_bytes }).value(lines + middle + lines),
      );
      const digest = /\[clipped sha256:(\w+) id_f\w+\]/.exec(text)?.[1];
      assert.ok(digest && Buffer.byteLength(text) <= clipping.max_bytes);
      return { text, digest };
    });
    assert.equal(a?.text === b?.text, relation === "equal");
    assert.equal(a?.digest === b?.digest, relation !== "different");
  });
}

for (const { name, actions, in_force } of vectors("in_force").cases) {
  test(`in force: ${name}`, () => {
    let inForce: { action: string; index: number }[] = [];
    for (const [index, action] of actions.entries()) {
      inForce = inForceAfter(inForce, { action, index });
    }
    assert.deepEqual(
      inForce.map(({ index }) => index),
      in_force,
    );
  });
}

const { template, cases } = vectors("subscriber");
for (const { name, agents, sessions, before = [], decisions, callbacks, stopped } of cases) {
  test(`subscriber: ${name}`, async (t) => {
    const whole = (changes: object[]) => changes.map((each) => ({ ...template, ...each }));
    const latest = new Map(whole(before).map((each) => [each.session_id, each]));
    const last = { id: "last", scope: "fleet" };
    const sent = stream([...latest.values()].filter(halts), whole([...decisions, last]));
    const fired: string[][] = [];
    const note = (kind: string) => (decision: Decision) => fired.push([kind, decision.id]);
    const subscriber = new Subscriber({
      url: await scripted(t, (response) => response.write(sent)),
      agents,
      sessions,
      onWarn: note("warn"),
      onStop: note("stop"),
      onEscalate: note("escalate"),
      onContinue: note("continue"),
      onDone: note("done"),
      onFleet: note("fleet"),
    });
    await eventually(() => fired.at(-1)?.[1] === "last").finally(() => subscriber.close());
    assert.deepEqual(fired.slice(0, -1), callbacks);
    assert.deepEqual(
      subscriber.standingStops().map((stop) => [stop.session_id, stop.id]),
      stopped,
    );
  });
}

test("a long reply with no line break keeps both of its ends", () => {
  const { text } = new Scrubber().event({ type: "model_turn", text: "and so ".repeat(10_000) });
  assert.match(String(text), /^(and so ){1000}.*\n\[clipped .*\n.*(and so ){1000}$/);
});
