// A card that shows one page of a long list, with its count, its order and buttons to turn the page.

import { get, onRefusal } from "./api.js";
import { $, arrange, empty, h, table, titled, update } from "./dom.js";
import { count } from "./format.js";
import { holdHeights, holdRowHeights, isInUse } from "./steady.js";

const PAGE = 50;

export class PagedList {
  #offset = 0;
  #filters = {};
  #drawn = null; // the query whose answer is shown
  #elements = new Map(); // by key, in the order shown

  /**
   * Fills the card `id` from `/api/ROUTE`. `row` draws an item, and `key` names the field that tells
   * items apart. `sorts` maps each order to its label. With `heads` the rows are a table's. With
   * `fixedOrder` they keep their places even while nobody points at them.
   */
  constructor(id, options) {
    this.options = options;
    const { sorts = {}, heads } = options;
    const orders = Object.entries(sorts).map(([value, label]) => new Option(label, value));
    this.sort = Object.assign(h("select", orders), { hidden: !orders.length, ariaLabel: "Order" });
    this.sort.onchange = () => this.#turnTo(0);
    this.previous = this.#pageButton("‹", "Previous page", -PAGE);
    this.next = this.#pageButton("›", "Next page", PAGE);
    this.range = h("span.range.dim");
    this.held = titled("Rows keep their places while you point at them", h("span.held.dim", "held"));
    this.rows = h(heads ? "tbody.rows" : "div.rows");
    this.note = empty("Loading…");
    this.scroll = h("div.scroll", heads ? table(heads, this.rows) : this.rows, this.note);
    const pager = h("div.pager", this.held, this.range, this.previous, this.next, this.sort);
    $(id).append(h("div.head", $(id).firstElementChild, pager), this.scroll);
  }

  /** Ask again, from the first page if `filters` have changed. Gives the answer, if it is still wanted. */
  async refresh(filters = this.#filters) {
    if (JSON.stringify(filters) !== JSON.stringify(this.#filters)) this.#offset = 0;
    this.#filters = filters;
    const query = this.#query();
    const answer = await get(this.options.route, query);
    if (query !== this.#query()) return null;
    this.#offset = answer.offset;
    this.#draw(answer, query !== this.#drawn);
    this.#drawn = this.#query();
    return answer;
  }

  /** Show `message` in place of the rows. */
  clear(message) {
    this.#drawn = null;
    this.#draw({ count: 0, offset: 0, items: [] }, true);
    this.note.textContent = message;
  }

  #query() {
    const query = Object.entries({ sort: this.sort.value, ...this.#filters, offset: this.#offset });
    return String(new URLSearchParams(query.filter(([, value]) => value !== "")));
  }

  #pageButton(text, label, step) {
    const onclick = () => this.#turnTo(Math.max(this.#offset + step, 0));
    return Object.assign(h("button", text), { ariaLabel: label, hidden: true, onclick });
  }

  #turnTo(offset) {
    this.#offset = offset;
    this.refresh().catch(onRefusal((refusal) => this.clear(refusal.message)));
  }

  #draw({ count: total, offset, sessions, items = sessions }, isNewQuery) {
    const { key = "id", row, fixedOrder, whenEmpty } = this.options;
    const inUse = !isNewQuery && isInUse(this.rows);
    const keepOrder = inUse || (fixedOrder && !isNewQuery);
    holdHeights();
    holdRowHeights(this.rows, inUse);
    this.#place(new Map(items.map((item) => [item[key], row(item)])), keepOrder);
    if (isNewQuery) this.scroll.scrollTop = 0;

    const last = offset + items.length;
    const isPaged = total > items.length;
    const isReordered = items.some((item, n) => this.rows.children[n] !== this.#elements.get(item[key]));
    this.held.classList.toggle("on", inUse && (isReordered || this.#elements.size > items.length));
    this.range.textContent = isPaged ? `${count(offset + 1)}–${count(last)} of ${count(total)}` : `${count(total)} in all`;
    Object.assign(this.previous, { hidden: !isPaged, disabled: offset === 0 });
    Object.assign(this.next, { hidden: !isPaged, disabled: last >= total });
    Object.assign(this.note, { hidden: this.#elements.size > 0, textContent: whenEmpty });
  }

  /** With `keepOrder`, new rows go at the end, and those that have left the page stay, greyed. */
  #place(fresh, keepOrder) {
    const placed = new Map(keepOrder ? this.#elements : []);
    for (const [key, element] of placed) if (!fresh.has(key)) element.classList.add("gone");
    for (const [key, element] of fresh) {
      const old = this.#elements.get(key);
      if (old) update(old, element);
      if (placed.size < 2 * PAGE) placed.set(key, old ?? element);
    }
    this.#elements = placed;
    arrange(this.rows, [...placed.values()]);
  }
}
