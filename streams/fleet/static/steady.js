// Keeps a list from moving while a person is about to pick a row of it.

const TOUCH_MS = 5000; // for which a list counts as in use after a finger has left it

const canHover = matchMedia("(hover: hover)");
let touched = { rows: null, at: 0 };

function listInUse() {
  const pointed = canHover.matches && document.querySelector(".rows:hover");
  return pointed || (performance.now() - touched.at < TOUCH_MS && touched.rows);
}

/** Whether these rows have the pointer or the keyboard's focus, or lie behind an open dialog. */
export function isInUse(rows) {
  const isBehindDialog = document.querySelector("dialog[open]") && !rows.closest("dialog");
  return Boolean(rows === listInUse() || rows.querySelector(":focus-visible") || isBehindDialog);
}

/** Call before drawing. While a list is in use, what lies above it keeps its height. */
export function holdHeights() {
  const rows = listInUse() || document.querySelector(".rows:has(:focus-visible)");
  for (const element of document.querySelectorAll(".steady")) {
    const box = element.getBoundingClientRect();
    const isAbove = rows && box.height && box.bottom <= rows.closest(".card").getBoundingClientRect().top;
    element.style.height = isAbove ? element.style.height || `${box.height}px` : "";
  }
}

/** Call before drawing. While held, a row keeps its height even if its text grows. */
export function holdRowHeights(rows, isHeld) {
  const kept = rows.style.gridTemplateRows.split(" ");
  const height = (row, index) => kept[index] || `${row.getBoundingClientRect().height}px`;
  rows.style.gridTemplateRows = isHeld ? [...rows.children].map(height).join(" ") : "";
}

for (const type of ["touchstart", "touchmove"]) {
  const note = ({ target }) => (touched = { rows: target.closest(".rows"), at: performance.now() });
  addEventListener(type, note, { passive: true });
}
