// What is open is kept in the address, such as `#view=spend&span=86400` or `#session=run-7`.

export const DRAWERS = ["session", "stop", "letter", "decision"];

export const address = () => new URLSearchParams(location.hash.slice(1));

/** The present address with no drawer open, and with `changes`. Null removes a name. */
export function addressWith(changes = {}) {
  const next = address();
  for (const name of DRAWERS) next.delete(name);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) next.delete(name);
    else next.set(name, value);
  }
  return `#${next}`;
}

export function go(hash, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", hash === "#" ? location.pathname : hash);
  dispatchEvent(new Event("hashchange"));
}

/** Make `link` open a drawer over the present view. */
export const opening = (drawer, id, link) => Object.assign(link, { href: addressWith({ [drawer]: id }) });

/** Mark the link among `links` whose address gives `name` this value. */
export function markCurrent(links, name, value) {
  for (const link of links) {
    const isCurrent = new URLSearchParams(link.hash.slice(1)).get(name) === String(value);
    link.ariaCurrent = isCurrent ? "page" : null;
  }
}
