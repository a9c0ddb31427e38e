/**
 * A subscriber that tests/test_lifecycle.py questions, one line of JSON at a time.
 *
 * A question names a decision to wait for, and the sessions whose next run begins after the answer.
 */

import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { Subscriber } from "../src/index.js";
import { eventually } from "./support.js";

let heard = "";
const began = new Map<string, number>();
const subscriber = new Subscriber({
  onFleet: (decision) => {
    heard = decision.id;
  },
});
await subscriber.ready(60_000);
console.log("{}");

for await (const line of createInterface({ input: process.stdin })) {
  const { after, live, over }: { after: string; live: string[]; over: string[] } = JSON.parse(line);
  await eventually(() => heard === after);
  await setTimeout(2); // the clock counts whole milliseconds
  for (const id of over) began.set(id, Date.now() / 1000);
  const stopped = [...live, ...over].filter((id) => subscriber.isStopped(id, began.get(id)));
  const standing = live.filter((id) => subscriber.isStopped(id));
  await setTimeout(2);
  console.log(JSON.stringify({ stopped, standing }));
}
subscriber.close();
