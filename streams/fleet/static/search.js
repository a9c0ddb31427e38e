// Search. While the box has text, the matches take the place of the view.

import { address, addressWith, go } from "./address.js";
import { $ } from "./dom.js";
import { sessionEntry } from "./entries.js";
import { PagedList } from "./lists.js";

const TYPING_MS = 150;

const found = new PagedList("found", {
  route: "search",
  key: "session_id",
  row: sessionEntry,
  sorts: {
    first_at: "Newest first", last_at: "Last active first", cost_usd: "By spend", calls: "By calls",
    session_id: "By name",
  },
  fixedOrder: true,
  whenEmpty: "No session or agent matches.",
});

let timer = null; // runs while what was typed is not yet in the address

const searched = () => address().get("q") ?? "";

export const refreshSearch = () => found.refresh({ q: searched() });

/** Bring the box in line with the address, which a link or the back button may have changed. */
export function followSearch() {
  if (!timer && $("search").value.trim() !== searched()) $("search").value = searched();
  if (!searched()) found.clear("Searching…");
}

function search() {
  timer = null;
  const text = $("search").value.trim();
  if (text !== searched()) go(addressWith({ q: text || null }), { replace: Boolean(searched()) });
}

$("search").oninput = () => {
  clearTimeout(timer);
  timer = setTimeout(search, TYPING_MS);
};
