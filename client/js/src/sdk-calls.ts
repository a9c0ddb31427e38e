/** Which call of the AI SDK the code at hand works for, as the SDK's tracing channel tells it. */

import { AsyncLocalStorage } from "node:async_hooks";
import { tracingChannel } from "node:diagnostics_channel";

/** One `generateText` or `streamText`. */
interface Call<Run> {
  /** The nearest watched run in whose tool it began. */
  parent?: Run;
  /** Its own, if it is watched. */
  run?: Run;
}

const calls = new AsyncLocalStorage<Call<unknown> | undefined>();
const channel = tracingChannel<Call<unknown> | undefined, { type: string }>("ai:telemetry");

channel.start.bindStore(calls, ({ type }) => {
  const outer = calls.getStore();
  if (type === "executeTool") return { parent: outer?.run ?? outer?.parent };
  return type === "generateText" || type === "streamText" ? { parent: outer?.parent } : outer;
});

export function currentCall<Run>(): Call<Run> | undefined {
  return calls.getStore() as Call<Run> | undefined;
}
