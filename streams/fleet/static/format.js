// Names, numbers and times, as text.

import { RULE_TITLES } from "./rules.js"; // served by dashboard.py

export const KILL_NAMES = {
  confirmed: "Confirmed", waiting: "Not confirmed", ignored: "Still calling", ended: "Ended", lifted: "Lifted",
};
const STATES = {
  running: "Running", warn: "Warned", stop: "Stopped", escalate: "Escalated", continue: "Cleared",
  success: "Succeeded", failure: "Failed", stopped: "Killed", pardoned: "Pardoned",
  right: "Right", wrong: "Wrong", shadow: "Shadow", ...KILL_NAMES,
};
export const stateName = (state) => STATES[state] ?? state;

export const ruleName = (strategy) => RULE_TITLES[strategy] ?? strategy.replaceAll("_", " ");

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
export const count = (n) => (n < 1e6 ? n.toLocaleString("en") : compact.format(n));
export const plural = (n, noun, many = `${noun}s`) => `${count(n)} ${n === 1 ? noun : many}`;
export const percent = (part, whole) => (part ? `${((100 * part) / whole).toFixed(1)}%` : "0%");

export function money(usd) {
  if (usd > 0 && usd < 0.01) return `$${usd.toLocaleString("en", { maximumSignificantDigits: 2 })}`;
  return `$${usd >= 1000 ? count(Math.round(usd)) : usd.toFixed(2)}`;
}

const MINUTE = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" };
const toMinute = new Intl.DateTimeFormat("en-GB", MINUTE);
const toSecond = new Intl.DateTimeFormat("en-GB", { ...MINUTE, second: "2-digit" });

/** Such as "2 Jan, 14:03:22", in the browser's time zone. */
export const dateTime = (at, seconds = true) => (seconds ? toSecond : toMinute).format(at * 1000);

export function duration(seconds) {
  if (seconds < 60) return `${Math.max(Math.round(seconds), 0)} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  const hours = seconds / 3600;
  return hours < 48 ? `${Number(hours.toFixed(1))} h` : `${Math.round(hours / 24)} days`;
}

/** The parts that are there, with dots between them. */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export const usage = ({ calls, turns, cost_usd }) =>
  joined(plural(calls, "call"), turns && plural(turns, "turn"), cost_usd && money(cost_usd));
