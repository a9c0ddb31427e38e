// Whether Loopwarden sees everything: rejected input, lag, and what it cannot judge or price.

import { bars } from "./charts.js";
import { letterEntry } from "./details.js";
import { $, empty, h, show, tableRow } from "./dom.js";
import { count, dateTime, percent, plural } from "./format.js";
import { PagedList } from "./lists.js";

const letters = new PagedList("dead", {
  route: "dead-letters",
  row: letterEntry,
  whenEmpty: "No event has been rejected.",
});

const withoutArguments = new PagedList("blind", {
  route: "totals",
  key: "name",
  heads: ["", "calls", "share"],
  row: ({ name, no_args, calls }) => tableRow(name, count(no_args), percent(no_args, calls)),
  whenEmpty: "Every call came with its arguments.",
});

export async function refreshHealth({ health, gaps }) {
  show($("gaps"), gaps.length ? gaps.map(gap) : empty("No model lacks a price, and no bound lacks its figures."));
  if (health) drawLag(health);
  await Promise.all([
    letters.refresh(),
    withoutArguments.refresh({ by: "no_args", sort: "no_args", span: 3600 }),
  ]);
}

function drawLag({ lag, partitions, stalled }) {
  show($("lag-note"), `${plural(lag, "event")} behind`, stalled && "; no worker is making progress");
  const lags = partitions.map((events, index) => [`partition ${index}`, events]);
  show($("lag"), bars(lags, stalled ? "bad" : "calls", Math.max(...partitions, 1000)));
}

const gap = ({ problem, advice, last_at }) => h(
  "div.entry",
  h("span.who", problem),
  h("span.aside.dim", dateTime(last_at)),
  h("span.advice", advice.split("`").map((part, index) => (index % 2 ? h("code", part) : part))),
);
