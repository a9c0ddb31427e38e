// What stops saved or would have saved. Measured and estimated figures are kept apart.

import { $, h, pill, show } from "./dom.js";
import { count, joined, money, plural } from "./format.js";

const LEFT_OUT = {
  wrong: "marked wrong", succeeded: "whose run then succeeded", lifted: "lifted",
  unconfirmed: "not confirmed", operator: "ordered by an operator",
  not_a_loop: "made at a limit or with a parent", unmeasured: "with no exact figures",
};

export function drawSavings({ shadow, ignored, estimate, left_out }) {
  const reasons = Object.entries(left_out).filter(([, n]) => n).map(([why, n]) => `${count(n)} ${LEFT_OUT[why] ?? why}`);
  const measured = () => pill("info", "Measured");
  show(
    $("savings"),
    h(
      "div.savings",
      figure(estimate, "Saved by killing loops", pill("warn", "Estimate"), estimate.assumption),
      figure(shadow, "Spent after shadow stops", measured(), "Not saved: enforcing these stops would have saved it."),
      figure(ignored, "Spent after ignored stops", measured(), "Not saved: obeying these stops would have saved it."),
    ),
    reasons.length > 0 && h("p.left-out.dim", `Stops left out: ${reasons.join(", ")}.`),
  );
}

const figure = ({ runs, steps, cost_usd, tokens }, title, badge, note) => h(
  "div",
  h("h3", title, " ", badge),
  h("p.figure", h("b", money(cost_usd)), joined(plural(runs, "run"), plural(Math.round(steps), "step"), plural(Math.round(tokens), "token"))),
  h("p.dim", note),
);
