// What needs a person now, for the fleet as a whole.

import { budgetBanners } from "./budgets.js";
import { $, banner, h, show } from "./dom.js";
import { sessionLink } from "./entries.js";
import { count, duration, plural } from "./format.js";
import { holdHeights } from "./steady.js";

const RECENT_SECONDS = 900; // for which unseen spend has a banner as well as its card
const NAMED = 10; // sessions, in a banner

/** With nothing to report there is a banner too, so that the first real one moves nothing. */
export function drawBanners({ holds, health, now, budgets, gaps }) {
  const { cap } = holds;
  const banners = [
    health?.stalled && banner("bad", "No worker is making progress", `${plural(health.lag, "event")} not yet judged.`),
    ...holds.outages.map((outage) => outageBanner(outage, now)),
    ...budgetBanners(budgets, holds.paused),
    cap.reached && banner("warn", "Stop cap reached", `${cap.stops} of ${cap.per_minute} stops used in the last minute; ${plural(cap.waiting, "session")} waiting.`),
    gapsBanner(gaps.filter((gap) => now - gap.last_at < RECENT_SECONDS)),
  ];
  holdHeights();
  show($("banners"), banners.some(Boolean) ? banners : h("div.banner.quiet", "No shared outage, and no budget reached."));
}

function outageBanner({ tool, sessions, ended, error, since, stopped }, now) {
  const links = stopped.slice(0, NAMED).map((id, index) => [index > 0 && ", ", sessionLink(id)]);
  return banner(
    "escalate", `Shared outage: ${tool}`,
    `${plural(sessions, "session")} failing`,
    ended > 0 && `, and ${count(ended)} that failed and ended,`,
    error && ` with “${error}”`,
    `. It began ${duration(now - since)} ago. Loop stops caused by this tool are held back; budgets still apply.`,
    stopped.length > 0 && h("p", `${plural(stopped.length, "session")} stopped before it was recognised: `, links, stopped.length > NAMED && ", …"),
  );
}

function gapsBanner([first, ...rest]) {
  const more = rest.length > 0 && `, and ${count(rest.length)} more`;
  const link = Object.assign(h("a", "What to do"), { href: "#view=health" });
  return first && banner("warn", "Some spend goes unseen", first.problem, more, ". ", link);
}
