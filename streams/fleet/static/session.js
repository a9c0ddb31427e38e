// The drawer of a session: its latest run, its family, its earlier runs, and Pardon and Stop.

import { opening } from "./address.js";
import { get, onRefusal } from "./api.js";
import { $, banner, empty, h, pill, show } from "./dom.js";
import { sessionEntry, sessionLink, stopBadges } from "./entries.js";
import { count, dateTime, duration, joined, money, plural, ruleName, usage } from "./format.js";
import { PagedList } from "./lists.js";
import { act, ask, toastRefusal } from "./prompts.js";
import { KILL_NOTES } from "./stop.js";
import { Timeline } from "./timeline.js";

const body = $("session-body");
const children = new PagedList("children", {
  route: "children", key: "session_id", row: sessionEntry, whenEmpty: "None is known any more.",
});

let shown = null; // `{id, session, timeline}`, a new object each time the drawer is opened

export const sessionDrawer = {
  open(id) {
    shown = { id };
    show($("drawer-title"), id);
    for (const part of ["family", "runs", "earlier"]) Object.assign($(part), { hidden: true, open: false });
    $("pardon").disabled = $("stop").disabled = true;
    $("follow").checked = false;
    for (const part of ["session-facts", "step-count"]) show($(part));
    $("timeline").replaceChildren(empty("Reading the log…"));
    children.clear("Loading…");
  },

  async refresh() {
    const opened = shown;
    await load(opened).catch(onRefusal((refusal) => {
      if (opened !== shown) return;
      if (opened.timeline) show($("step-count"), refusal.message);
      else $("timeline").replaceChildren(empty(refusal.message), refusal.status === 404 ? queueLink() : "");
    }));
  },
};

const queueLink = () =>
  empty(Object.assign(h("a", "Stops are kept for 30 days, under Review."), { href: "#view=review" }));

async function load(opened) {
  const answer = await get("session", { id: opened.id });
  const { session } = answer;
  const isSameRun = opened.timeline && opened.timeline.runId === session.run_id;
  const timeline = isSameRun ? opened.timeline : new Timeline(session);
  await timeline.add(answer);
  if (opened !== shown) return;

  const isFirst = !opened.timeline;
  const isNewRun = timeline !== opened.timeline;
  Object.assign(opened, { session, timeline });
  keepingPlace(() => {
    if (isFirst) $("timeline").replaceChildren();
    if (isNewRun) $("timeline").append(runHeading(session, answer.runs.length > 0 || !isFirst), timeline.element);
    drawHead(answer);
    drawGroups(answer, isFirst);
    drawSteps();
  });
  if ((isFirst && !answer.children) || $("follow").checked) body.scrollTop = body.scrollHeight;
  if ($("family").open) await children.refresh({ id: opened.id });
}

/** Whatever `draw` adds above it, the first step in view stays where it is on the screen. */
function keepingPlace(draw) {
  const top = (element) => element.getBoundingClientRect().top;
  const edge = top(body);
  const anchor = [...body.querySelectorAll(".step")].find((step) => step.getBoundingClientRect().bottom > edge);
  const before = anchor && top(anchor);
  draw();
  if (anchor) body.scrollTop += top(anchor) - before;
}

function drawSteps() {
  const { timeline } = shown;
  timeline.draw();
  const { loaded, total, hasEarlier } = timeline;
  $("earlier").hidden = !hasEarlier;
  show($("step-count"), loaded < total ? `${count(loaded)} of ${plural(total, "event")}` : plural(loaded, "event"));
}

const runHeading = ({ run_id, first_at }, hasOthers) =>
  hasOthers ? h("h3.run-heading", `Run ${run_id}, from ${dateTime(first_at)}`) : "";

function drawHead({ session, stops, runs }) {
  const canAct = Boolean(session.kill) || ["running", "warn", "stopped"].includes(session.state);
  $("pardon").disabled = !canAct;
  $("stop").disabled = session.until_pardoned || !(canAct || session.state === "pardoned");
  show($("session-facts"), facts(session, runs), explanation(session), stops.length > 0 && h("div.facts", stops.slice(-3).map(reviewLink)));
}

function facts(session, runs) {
  const texts = [
    session.agent,
    session.run_id && session.run_id !== "#1" && `run ${session.run_id}`,
    plural(session.calls, "call"),
    session.turns && plural(session.turns, "model turn"),
    session.errors && plural(session.errors, "error"),
    session.cost_usd && money(session.cost_usd),
    session.tokens && plural(session.tokens, "token"),
    runs.length && `after ${plural(runs.length, "other run")}`,
    `ran ${duration(session.last_at - session.first_at)} from ${dateTime(session.first_at)}`,
  ];
  return h(
    "div.facts",
    pill(session.state),
    texts.map((text) => text && h("span", text)),
    session.parent && h("span", "child of ", sessionLink(session.parent)),
  );
}

function explanation({ state, strategy, reason, kill, until_pardoned }) {
  const notes = [KILL_NOTES[kill], until_pardoned && "Its later runs are stopped too, until it is pardoned."];
  return reason && banner(kill ? "stop" : state, ruleName(strategy), h("div", reason), notes.map((note) => note && h("p", note)));
}

function reviewLink({ id, at, shadow, review }) {
  const stop = `the ${shadow ? "shadow stop" : "stop"} of ${dateTime(at)}`;
  return opening("stop", id, h("a", review ? `Marked ${review.verdict}: ${stop}` : `Review ${stop}`));
}

function drawGroups({ children: childCount, runs }, isFirst) {
  $("family").hidden = !childCount;
  if (isFirst) $("family").open = childCount > 0;
  show($("family").firstElementChild, plural(childCount, "child", "children"));
  $("runs").hidden = !runs.length;
  show($("runs").firstElementChild, plural(runs.length, "earlier run"));
  show($("run-list"), runs.map(earlierRun));
}

function earlierRun(run) {
  const { run_id, outcome, first_at, stop } = run;
  const parts = [
    h("span.who", pill(outcome ?? "ended"), h("span.name", `Run ${run_id}`), stop && stopBadges(stop)),
    h("span.aside.dim", joined(usage(run), dateTime(first_at))),
    stop && h("span.why", stop.reason),
  ];
  return stop ? opening("stop", stop.id, h("a.entry", parts)) : h("div.entry", parts);
}

async function showEarlier() {
  const opened = shown;
  await opened.timeline.addEarlier();
  if (opened !== shown) return;
  keepingPlace(drawSteps);
  if ($("earlier").hidden) body.focus({ preventScroll: true });
}

async function order(path, verb, consequence) {
  const { id } = shown;
  const reason = await ask(`${verb} ${id}?`, consequence, verb, { input: { placeholder: "Reason (optional)" } });
  if (reason !== null) await act(path, { session_id: id, reason: reason || null }, `${verb} sent`);
}

function pardon() {
  const effect = "It may go on, and what it has been repeating is allowed from now on. "
    + "If it has used up a budget of its own, it is granted that budget again.";
  const shared = " A pardon does not extend the shared budget that it has reached: until that is extended, "
    + "its next event stops it again.";
  return order("pardon", "Pardon", effect + (shown.session.strategy === "shared_budget" ? shared : ""));
}

$("pardon").onclick = pardon;
$("stop").onclick = () => order("stop", "Stop", "Its orchestrator is told to kill it, and its children with it.");
$("earlier").onclick = () => showEarlier().catch(toastRefusal);
$("follow").onchange = () => $("follow").checked && body.scrollTo(0, body.scrollHeight);
