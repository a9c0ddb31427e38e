// The steps of one run of a session. What has been loaded stays, so that reading is not disturbed.

import { get } from "./api.js";
import { arrange, h } from "./dom.js";
import { decisionStep, eventStep, mark, repeatCounter } from "./steps.js";

const isEvent = (step) => !step.action;
const inLogOrder = (a, b) => a.offset - b.offset || isEvent(b) - isEvent(a);

export class Timeline {
  element = h("div.run");
  loaded = 0; // events
  total = 0;
  #steps = new Map(); // by key
  #elements = new Map();
  #newest = null; // the offset of the last event that is loaded
  #before = null; // the offset to ask for earlier events with; null at the start of the run

  constructor({ session_id, run_id }) {
    this.sessionId = session_id;
    this.runId = run_id;
  }

  get hasEarlier() {
    return this.#before !== null;
  }

  /** Take in an answer of /api/session, and fetch what came between it and the last one. */
  async add({ steps, earlier }) {
    const events = steps.filter(isEvent);
    const first = earlier ? (events[0]?.offset ?? null) : null;
    const newest = this.#newest;
    const missed = [];
    if (newest === null) this.#before = first;
    for (let before = first; newest !== null && before > newest; ) {
      const answer = await get("earlier", { id: this.sessionId, before });
      missed.push(...answer.steps.filter((step) => step.offset > newest));
      before = answer.before;
    }
    this.#keep([...missed, ...steps]);
    this.#newest = events.at(-1)?.offset ?? newest;
    this.total = earlier + events.length;
  }

  async addEarlier() {
    for (let steps = []; !steps.length && this.hasEarlier; ) {
      const answer = await get("earlier", { id: this.sessionId, before: this.#before });
      this.#before = answer.before;
      this.#keep((steps = answer.steps));
    }
  }

  draw() {
    const steps = [...this.#steps.values()].sort(inLogOrder);
    const times = repeatCounter();
    for (const step of steps) {
      if (!this.#elements.has(step.key)) {
        this.#elements.set(step.key, isEvent(step) ? eventStep(this.sessionId, step) : decisionStep(step));
      }
      if (isEvent(step)) mark(this.#elements.get(step.key), step, times(step));
    }
    arrange(this.element, steps.map((step) => this.#elements.get(step.key)));
    this.loaded = steps.filter(isEvent).length;
  }

  #keep(steps) {
    for (const step of steps) this.#steps.set(step.key, step);
  }
}
