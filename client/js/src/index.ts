export { type Decision, halts, isKill } from "./decisions.js";
export { Emitter, type EmitterOptions, type Session } from "./emitter.js";
export type {
  Bounds,
  Checkpoint,
  Event,
  Labels,
  ModelTurn,
  Outcome,
  Start,
  ToolCall,
} from "./events.js";
export type { Stats } from "./outbox.js";
export type { ScrubOptions } from "./scrub.js";
export { Subscriber, type SubscriberOptions } from "./subscriber.js";
