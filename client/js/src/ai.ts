/** The Vercel AI SDK: settings for `generateText`, `streamText` and `ToolLoopAgent`. */

import { setImmediate } from "node:timers/promises";
import type { ModelMessage } from "ai";
import { type Decision, halts, isKill } from "./decisions.js";
import { Emitter, type EmitterOptions, type Session } from "./emitter.js";
import { Subscriber } from "./subscriber.js";

/** What is read of the SDK's `StepResult`, whatever the tools. */
interface Step {
  readonly content: readonly {
    type: string;
    toolName?: string;
    input?: unknown;
    output?: unknown;
    error?: unknown;
  }[];
  readonly usage: { totalTokens: number | undefined };
}

interface WithSteps {
  steps: readonly Step[];
}

export interface WatchOptions {
  /** By default each call of the SDK is a session with a new id. */
  sessionId?: string;
  /** `stopWhen` replaces the SDK's own cap, and one is needed while Loopwarden is away. */
  maxSteps?: number;
}

/** Serves any number of runs. It never waits for the gateway, nor keeps the process alive. */
export class Supervisor {
  readonly emitter: Emitter;
  readonly subscriber: Subscriber;
  readonly #runs = new WeakMap<Step, Run>(); // by their first step

  constructor(options: EmitterOptions = {}) {
    const { url, token, onError } = options;
    this.emitter = new Emitter(options);
    this.subscriber = new Subscriber({ url, token, onError, keepAlive: false });
  }

  /** Spread these into the call. A decision takes effect between steps, once it has arrived. */
  watch({ sessionId, maxSteps = 100 }: WatchOptions = {}) {
    return {
      prepareStep: ({ steps, messages }: WithSteps & { messages: ModelMessage[] }) => {
        const advice = this.#follow(steps, sessionId)?.newAdvice();
        const warning = { role: "user" as const, content: `[Loopwarden] ${advice}` };
        return advice ? { messages: [...messages, warning] } : undefined;
      },
      stopWhen: async ({ steps }: WithSteps) => {
        const run = this.#follow(steps, sessionId);
        await setImmediate(); // lets decisions that have already arrived be read
        return run?.mustStop() || steps.length >= maxSteps;
      },
      onEnd: ({ steps }: WithSteps) => this.#follow(steps, sessionId)?.end(),
    };
  }

  /** The decision that ended the run with these steps, if one did. */
  stopOf(steps: readonly Step[]): Decision | undefined {
    return steps[0] && this.#runs.get(steps[0])?.stop;
  }

  async close(): Promise<void> {
    this.subscriber.close();
    await this.emitter.close();
  }

  #follow(steps: readonly Step[], sessionId: string | undefined): Run | undefined {
    const [first] = steps;
    if (!first) return undefined;
    const run = this.#runs.get(first) ?? new Run(this.emitter.session(sessionId), this.subscriber);
    this.#runs.set(first, run);
    run.report(steps);
    return run;
  }
}

class Run {
  stop: Decision | undefined;
  #reported = 0;
  #advised: string | undefined;

  constructor(
    private readonly session: Session,
    private readonly subscriber: Subscriber,
  ) {}

  /** Emit the new steps' calls. A step's tokens are put on its first call. */
  report(steps: readonly Step[]): void {
    for (const step of steps.slice(this.#reported)) {
      const results = step.content.filter(({ type }) => /^tool-(result|error)$/.test(type));
      for (const [index, { type, toolName, input, output, error }] of results.entries()) {
        const failed = type === "tool-error";
        this.session.toolCall({
          tool: toolName || "unnamed",
          args: input,
          output: failed ? error : output,
          status: failed ? "error" : "ok",
          tokens: index === 0 ? step.usage.totalTokens : undefined,
        });
      }
    }
    this.#reported = steps.length;
  }

  /** A warning's advice, only once: the SDK keeps an added message for the later steps. */
  newAdvice(): string | undefined {
    const decision = this.#standing();
    if (!decision || decision.id === this.#advised) return undefined;
    this.#advised = decision.id;
    return decision.advice;
  }

  mustStop(): boolean {
    const decision = this.#standing();
    if (decision && halts(decision)) this.stop = decision;
    return this.stop !== undefined;
  }

  end(): void {
    this.session.end(this.stop && (isKill(this.stop) ? "stopped" : "success"));
    this.subscriber.forget(this.session.id);
  }

  #standing(): Decision | undefined {
    return this.subscriber.standing(this.session.id, this.session.startedAt);
  }
}
