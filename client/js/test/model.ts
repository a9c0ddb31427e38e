import { simulateReadableStream } from "ai";
import { MockLanguageModelV4 } from "ai/test";

export const usage = {
  inputTokens: { total: 10, noCache: 6, cacheRead: 4, cacheWrite: 0 },
  outputTokens: { total: 5, text: 5, reasoning: 0 },
};
const finishReason = { unified: "tool-calls", raw: undefined } as const;

/** A model that calls `search` at every step, with the query that `think` comes up with. */
export function searchingModel(think: (step: number) => Promise<string>) {
  let step = 0;
  const call = async () => {
    const input = JSON.stringify({ query: await think(step++) });
    return { type: "tool-call", toolCallId: `call-${step}`, toolName: "search", input } as const;
  };
  return new MockLanguageModelV4({
    provider: "openai.responses",
    modelId: "gpt-4o",
    doGenerate: async () => ({ content: [await call()], finishReason, usage, warnings: [] }),
    doStream: async () => {
      const chunks = [await call(), { type: "finish", finishReason, usage } as const];
      return { stream: simulateReadableStream({ chunks }) };
    },
  });
}
