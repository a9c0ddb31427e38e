// Opens the view and the drawer that the address names, and keeps them up to date.

import { DRAWERS, address, addressWith, go, markCurrent } from "./address.js";
import { get, onRefusal } from "./api.js";
import { decisionDrawer, letterDrawer } from "./details.js";
import { $, h, show } from "./dom.js";
import { count, dateTime } from "./format.js";
import { refreshHealth } from "./health.js";
import { refreshNow } from "./now.js";
import { drawPause } from "./pause.js";
import { ask } from "./prompts.js";
import { refreshReview } from "./review.js";
import { followSearch, refreshSearch } from "./search.js";
import { sessionDrawer } from "./session.js";
import { refreshSpend } from "./spend.js";
import { stopDrawer } from "./stop.js";

const REFRESH_MS = 1000;
const VIEWS = { now: refreshNow, review: refreshReview, spend: refreshSpend, health: refreshHealth };
const CONTENTS = { session: sessionDrawer, stop: stopDrawer, letter: letterDrawer, decision: decisionDrawer };

let view = null; // a name in VIEWS, or "search"
let viewAddress = null;
let drawer = null; // `{kind, id}`
let answeredAt = null;

async function refreshView(isNewAddress) {
  const overview = await get("overview", { span: 300 });
  answeredAt = overview.now;
  drawHeader(overview);
  drawPause(overview);
  await (VIEWS[view] ?? refreshSearch)(overview, isNewAddress);
  showLink("Live");
}

function drawHeader({ sessions, unreviewed, health }) {
  const badges = { now: sessions.stuck, review: unreviewed, health: health?.dead_letters };
  for (const [name, number] of Object.entries(badges)) show($(`${name}-badge`), number && count(number));
  document.title = sessions.stuck ? `(${count(sessions.stuck)}) Loopwarden` : "Loopwarden";
}

function showLink(label, problem, next = " Trying again.") {
  const age = answeredAt ? ` The figures are from ${dateTime(answeredAt)}.` : "";
  show($("link"), label);
  $("link").className = `link ${problem ? "bad" : "good"}`;
  show($("trouble"), problem && [h("b", label), ` ${problem}${age}${next}`]);
  $("trouble").hidden = !problem;
  $("enforcement").disabled = $("resume").disabled = Boolean(problem);
  document.body.classList.toggle("stale", Boolean(problem));
}

const showTrouble = onRefusal(async ({ status, message }) => {
  if (status === 401) await askForToken();
  else showLink(status ? "Waiting" : "Disconnected", message);
});

async function askForToken() {
  const text = sessionStorage.getItem("token")
    ? "That token was refused."
    : "Enter the LOOPWARDEN_TOKEN that the fleet app was started with.";
  showLink("Locked", "A token is needed.", "");
  $("ask-cancel").hidden = true; // there is nothing to go back to
  const token = await ask("Sign in", text, "Sign in", { input: { placeholder: "Token", type: "password" } });
  $("ask-cancel").hidden = false;
  if (/^[ -~]+$/.test(token ?? "")) sessionStorage.setItem("token", token.trim());
}

/** Calls `refresh` every second, one call at a time. The function that it gives brings the next call forward. */
function poll(refresh) {
  let isUrgent = true;
  let wake;
  (async () => {
    for (;;) {
      const wasUrgent = isUrgent;
      isUrgent = false;
      if (wasUrgent || !document.hidden) await refresh(wasUrgent).catch(reportError);
      if (!isUrgent) await new Promise((resolve) => setTimeout((wake = resolve), REFRESH_MS));
    }
  })();
  return () => {
    isUrgent = true;
    wake?.();
  };
}

/** Show the elements whose `data-ATTRIBUTE` lists `name`, and hide the others that have one. */
function showOnly(attribute, name) {
  for (const part of document.querySelectorAll(`[data-${attribute}]`)) {
    part.hidden = !part.dataset[attribute].split(" ").includes(name);
  }
}

function followView() {
  if (addressWith() === viewAddress) return;
  viewAddress = addressWith();
  const named = address().get("view");
  view = address().get("q") ? "search" : Object.hasOwn(VIEWS, named) ? named : "now";
  showOnly("view", view);
  markCurrent($("views").children, "view", view);
  followSearch();
  scrollTo(0, 0);
}

function followDrawer() {
  const kind = DRAWERS.find((name) => address().has(name));
  drawer = kind ? { kind, id: address().get(kind) } : null;
  if (!drawer) return $("drawer").close();
  showOnly("drawer", kind);
  CONTENTS[kind].open(drawer.id);
  if (!$("drawer").open) $("drawer").showModal();
  $("drawer").querySelector(".drawer-body:not([hidden])").focus();
}

function followAddress() {
  if (address().has("token")) {
    const rest = address();
    sessionStorage.setItem("token", rest.get("token"));
    rest.delete("token");
    history.replaceState(null, "", rest.size ? `#${rest}` : location.pathname);
  }
  followView();
  followDrawer();
}

$("close").onclick = () => $("drawer").close();
$("drawer").onclick = ({ target }) => {
  if (target === $("drawer")) $("drawer").close(); // the backdrop was clicked
};
$("drawer").onclose = () => {
  if (drawer && !$("drawer").open) go(addressWith());
};

followAddress();
const hurryView = poll((isNewAddress) => refreshView(isNewAddress).catch(showTrouble));
const hurryDrawer = poll(async () => drawer && CONTENTS[drawer.kind].refresh(drawer.id));
addEventListener("hashchange", () => {
  followAddress();
  hurryView();
  hurryDrawer();
});
