import { h, show, titled } from "./dom.js";
import { count, dateTime, duration } from "./format.js";

/** Stacked columns. `layers` maps a colour's class to the size of that layer in a point. */
export function columns(parent, { first, step, points }, layers, { format = count, describe }) {
  const sizes = points.map((point) => Object.values(layers).map((size) => size(point)));
  const peak = Math.max(...sizes.map((stack) => stack.reduce((a, b) => a + b)));
  const tones = Object.keys(layers);
  const start = (index) => dateTime(first + index * step, step < 60);
  const column = (stack, index) => {
    const parts = stack.map((size, n) => size > 0 && sized(h(`i.${tones[n]}`), "height", size / peak));
    return titled(`${start(index)}  ${describe(points[index])}`, h("div.column", parts));
  };
  show(
    parent,
    h("div.scale", peak ? `${format(peak)} per ${duration(step)}` : "\u00a0"),
    h("div.plot", sizes.map(column)),
    h("div.axis", h("span", start(0)), h("span", "now")),
  );
}

/** One labelled bar for each `[label, value]`, full at `most`. */
export function bars(entries, tone, most = Math.max(...entries.map(([, value]) => value), 1)) {
  const row = ([label, value]) => [
    h("span", label),
    h("span.track", sized(h(`i.${tone}`), "width", value / most)),
    h("span", count(value)),
  ];
  return h("div.bars", entries.map(row));
}

export function sized(element, dimension, share) {
  element.style[dimension] = share ? `max(${(100 * share).toFixed(1)}%, 1px)` : "0";
  return element;
}
