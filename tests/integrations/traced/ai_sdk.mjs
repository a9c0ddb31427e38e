// The AI SDK with a scripted model: `node ai_sdk.mjs SESSION`. It does what programs.py does.
// NAMED_BY says how the session gets onto the spans: `enrichSpan` or `runtimeContext`.
import { OpenTelemetry } from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { detectResources, envDetector } from "@opentelemetry/resources";
import {
  BatchSpanProcessor,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-node";
import { generateText, isStepCount, registerTelemetry, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";

const Processor = { simple: SimpleSpanProcessor, batch: BatchSpanProcessor };
const processor = new Processor[process.env.SPAN_PROCESSOR](new OTLPTraceExporter());
const resource = detectResources({ detectors: [envDetector] });
const provider = new NodeTracerProvider({ resource, spanProcessors: [processor] });
provider.register();

const options = {
  enrichSpan: {
    enrichSpan: ({ runtimeContext }) => ({
      "gen_ai.conversation.id": runtimeContext?.sessionId,
      "gen_ai.agent.name": runtimeContext?.agent,
    }),
  },
  runtimeContext: { runtimeContext: true },
};
registerTelemetry(new OpenTelemetry(options[process.env.NAMED_BY]));

const search = tool({
  inputSchema: z.object({ query: z.string() }),
  execute: async () => "No results",
});
let calls = 0;

function scripted(lookups) {
  return new MockLanguageModelV4({
    modelId: "gpt-4o",
    doGenerate: async () => {
      await new Promise((resolve) => setTimeout(resolve, 20)); // no real model answers at once
      const call = { toolCallId: `call-${++calls}`, toolName: "search", input: '{"query":"owls"}' };
      const acts = lookups-- > 0;
      return {
        content: [acts ? { type: "tool-call", ...call } : { type: "text", text: "Nothing yet" }],
        finishReason: { unified: acts ? "tool-calls" : "stop" },
        usage: { inputTokens: { total: 40000, cacheRead: 16000 }, outputTokens: { total: 2000 } },
        warnings: [],
      };
    },
  });
}

for (const [name, questions, lookups] of [["chat", 7, 1], ["loop", 1, 8]]) {
  const messages = [];
  for (let asked = 0; asked < questions; asked++) {
    messages.push({ role: "user", content: "Any owls?" });
    const { text } = await generateText({
      model: scripted(lookups),
      messages,
      tools: { search },
      stopWhen: isStepCount(20),
      runtimeContext: { sessionId: `${process.argv[2]}-${name}`, agent: "finder" },
      telemetry: { functionId: "finder", includeRuntimeContext: { sessionId: true, agent: true } },
    });
    messages.push({ role: "assistant", content: text });
  }
}
await provider.shutdown();
