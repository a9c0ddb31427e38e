// Talks to the fleet app, and wires up the controls.

import { $, clock, h } from "./dom.js";
import { drawOverview, drawResults } from "./overview.js";
import { clearSession, drawSession } from "./session.js";

const REFRESH_MS = 1000;
const PATIENCE_MS = 8000;

const state = { span: 300, session: null, view: null };

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** GET with `query`, or POST `body`. The token travels in a header, which no other site can send. */
async function api(path, { query = {}, body } = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: {
      ...(body && { "Content-Type": "application/json" }),
      ...(token && { Authorization: `Bearer ${token}` }),
    },
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

async function refreshOverview() {
  try {
    const span = state.span;
    const view = await api("overview", { query: { span } });
    if (span === state.span) drawOverview((state.view = view));
    $("enforcement").textContent = view.holds.paused ? "Resume enforcement" : "Pause enforcement";
    showLink("Live");
  } catch (error) {
    if (error.status === 401) await askForToken();
    else if (error instanceof Refusal) showLink("Waiting", error.message);
    else showLink("Disconnected", "The fleet app is not answering.");
  }
}

function showLink(label, problem, next = " Trying again.") {
  const age = state.view ? ` The figures below are from ${clock(state.view.now)}.` : "";
  $("link").textContent = label;
  $("link").className = `link ${problem ? "bad" : "good"}`;
  $("trouble").replaceChildren(h("b", label), `${problem}${age}${next}`);
  $("trouble").hidden = !problem;
  $("enforcement").disabled = Boolean(problem);
  document.body.classList.toggle("stale", Boolean(problem));
}

async function askForToken() {
  const text = sessionStorage.getItem("token")
    ? "That token was refused."
    : "Enter the LOOPWARDEN_TOKEN that the fleet app was started with.";
  showLink("Locked", "A token is needed.", "");
  $("ask-cancel").hidden = true; // there is nothing to go back to
  const token = await ask("Sign in", text, "Sign in", { placeholder: "Token", type: "password" });
  $("ask-cancel").hidden = false;
  if (/^[ -~]+$/.test(token ?? "")) sessionStorage.setItem("token", token.trim());
}

async function refreshSearch() {
  const text = $("search").value.trim();
  $("results").hidden = !text;
  if (!text) return;
  const found = await api("search", { query: { q: text } }).catch(() => null);
  if (found && text === $("search").value.trim()) drawResults(found, state.view?.now ?? 0);
}

async function refreshSession() {
  const id = state.session;
  if (id === null) return;
  try {
    const answer = await api("session", { query: { id } });
    if (id === state.session) drawSession(answer);
  } catch (error) {
    const message = error instanceof Refusal ? error.message : "The fleet app is not answering.";
    if (id === state.session) clearSession(id, message);
  }
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (address.has("token")) {
    sessionStorage.setItem("token", address.get("token"));
    history.replaceState(null, "", location.pathname);
  }
  state.session = address.get("session");
  if (state.session === null) return $("session").close();
  clearSession(state.session, "Reading the log…");
  if (!$("session").open) $("session").showModal();
  $("close").focus();
  refreshSession();
}

/** What was typed, or null if the person backed out. */
function ask(title, text, verb, input) {
  $("ask-title").textContent = title;
  $("ask-text").textContent = text;
  $("ask-confirm").textContent = verb;
  Object.assign($("ask-input"), { value: "", type: "text", hidden: !input, ...input });
  $("ask").returnValue = "";
  $("ask").showModal();
  return new Promise((resolve) => {
    $("ask").onclose = () => resolve($("ask").returnValue ? $("ask-input").value : null);
  });
}

let toastTimer;
async function act(path, body, done) {
  $("toast").textContent = await api(path, { body }).then(() => done, (e) => `Failed: ${e.message}`);
  $("toast").togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("toast").togglePopover(false), 4000);
}

async function actOnSession(path, verb, consequence) {
  const id = state.session;
  const reason = await ask(`${verb} ${id}?`, consequence, verb, { placeholder: "Reason (optional)" });
  if (reason !== null) await act(path, { session_id: id, reason: reason || null }, `${verb} sent`);
}

async function switchEnforcement() {
  const paused = !state.view.holds.paused;
  const verb = paused ? "Pause" : "Resume";
  const consequence = paused
    ? "No session will be stopped, not even by a budget, until you resume. Warnings go on."
    : "Sessions that are still stuck or over budget will be stopped at their next call.";
  if ((await ask(`${verb} enforcement everywhere?`, consequence, verb)) !== null) {
    await act("enforcement", { paused }, `${verb} sent`);
  }
}

async function poll(refresh) {
  for (;;) {
    if (!document.hidden) await refresh();
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

let searchTimer;
$("search").oninput = () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(refreshSearch, 150);
};
for (const button of $("spans").children) {
  button.onclick = () => {
    state.span = Number(button.dataset.span);
    for (const other of $("spans").children) other.ariaPressed = String(other === button);
    refreshOverview();
  };
}
$("pardon").onclick = () => actOnSession("pardon", "Pardon", "It may go on, and what it has been repeating is allowed from now on.");
$("stop").onclick = () => actOnSession("stop", "Stop", "Its orchestrator is told to kill it, and its children with it.");
$("enforcement").onclick = switchEnforcement;
$("ask-cancel").onclick = () => $("ask").close();
$("close").onclick = () => $("session").close();
$("session").onclick = (event) => event.target === $("session") && $("session").close();
$("session").onclose = () => {
  if ($("session").open) return; // another session has been opened since
  state.session = null;
  history.replaceState(null, "", location.pathname);
};
addEventListener("hashchange", followAddress);

followAddress();
[refreshOverview, refreshSearch, refreshSession].forEach(poll);
