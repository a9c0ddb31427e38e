// The first view: who is stuck, and whether the kills were carried out.

import { opening } from "./address.js";
import { drawBanners } from "./banners.js";
import { $, copyable, show } from "./dom.js";
import { sessionEntry, stopEntry } from "./entries.js";
import { drawFigures } from "./figures.js";
import { count } from "./format.js";
import { PagedList } from "./lists.js";

const stuck = new PagedList("stuck", {
  route: "stuck",
  key: "session_id",
  row: sessionEntry,
  sorts: { worst: "Worst first", cost_usd: "By spend", calls: "By calls", since: "By time stuck" },
  whenEmpty: "Nobody is stuck.",
});

const kills = new PagedList("kills", {
  route: "kills",
  row: (stop) => opening("session", stop.session_id, stopEntry(stop)),
  sorts: { unconfirmed: "Unconfirmed first", at: "Newest first", cost_usd: "By spend" },
  whenEmpty: "No session has been stopped.",
});

export async function refreshNow(overview) {
  const { sessions, kept_since, welcome_command } = overview;
  drawBanners(overview);
  drawFigures(overview);
  show($("live"), count(sessions.live));
  show($("stuck-count"), count(sessions.stuck));
  $("stuck-count").className = sessions.stuck ? "warn" : "";
  document.body.classList.toggle("vacant", !sessions.known && !kept_since);
  show($("welcome-command"), copyable(welcome_command));
  await Promise.all([stuck.refresh(), kills.refresh()]);
}
