// Asks the person before an action, and says how it went.

import { onRefusal, post } from "./api.js";
import { $ } from "./dom.js";

const TOAST_MS = 4000;

/**
 * What was typed or chosen, or null if the person backed out. `input` has the properties of a
 * field to type in, and `choices` is a list of `[value, label]`.
 */
export function ask(title, text, verb, { input, choices } = {}) {
  $("ask-title").textContent = title;
  $("ask-text").textContent = text;
  $("ask-confirm").textContent = verb;
  const usual = { value: "", type: "text", hidden: !input, ariaLabel: input?.placeholder };
  Object.assign($("ask-input"), usual, input);
  $("ask-choice").replaceChildren(...(choices ?? []).map(([value, label]) => new Option(label, value)));
  $("ask-choice").hidden = !choices;
  $("ask").returnValue = "";
  $("ask").showModal();
  return new Promise((resolve) => {
    const field = $(choices ? "ask-choice" : "ask-input");
    $("ask").onclose = () => resolve($("ask").returnValue ? field.value : null);
  });
}

export const act = (path, body, done) =>
  post(path, body).then(() => toast(done), toastRefusal);

export const toastRefusal = onRefusal((refusal) => toast(`Failed: ${refusal.message}`));

let toastTimer;
function toast(text) {
  $("toast").textContent = text;
  $("toast").togglePopover(false); // shown anew, it is above a drawer that has opened since
  $("toast").togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("toast").togglePopover(false), TOAST_MS);
}

/** A page served over plain HTTP to another machine has no clipboard, so the text is selected too. */
async function copy(element) {
  getSelection().selectAllChildren(element);
  const copied = await navigator.clipboard?.writeText(element.textContent).then(() => true, () => false);
  toast(copied ? "Copied" : "Selected: copy it with your keyboard");
}

$("ask-cancel").onclick = () => $("ask").close();
addEventListener("click", ({ target }) => target.matches(".copy") && copy(target.previousSibling));
