// The page's one state: an object of strings, kept in the fragment of the address.

import { store } from "./store.js";

// Browsers limit how often a page may rewrite its address, and a drag would exceed that.
const REWRITE_MS = 350;

const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const address = store(read());

let lastGesture;
let rewriting;

/** The link to a state. Entries that are undefined are left out. */
export const link = (state) =>
  `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value !== undefined))}`;

function rewrite() {
  clearTimeout(rewriting);
  rewriting = undefined;
  history.replaceState(null, "", link(address.get()));
}

/** Show a state. Changes in a row that name the same `gesture` are one step for Back. */
export function open(state, gesture) {
  const hash = link(state);
  if (hash === link(address.get())) return;
  if (gesture !== undefined && gesture === lastGesture) {
    rewriting ??= setTimeout(rewrite, REWRITE_MS);
  } else {
    if (rewriting) rewrite();
    history.pushState(null, "", hash);
  }
  lastGesture = gesture;
  address.set(Object.fromEntries(new URLSearchParams(hash.slice(1))));
}

/**
 * Change some entries of the state. `undefined` returns an entry to its default. `step` notes the
 * section in which the change was made, so that a reload or a link opens there.
 */
export function go(changes, gesture) {
  const step = document.activeElement?.closest("section")?.id ?? address.get().step;
  open({ ...address.get(), step, ...changes }, gesture);
}

/** Read an entry that holds JSON of the same kind as `empty`, which stands in for anything else. */
export function unpack(text, empty) {
  try {
    const value = JSON.parse(text);
    return Object.getPrototypeOf(value) === Object.getPrototypeOf(empty) ? value : empty;
  } catch {
    return empty;
  }
}

export const pack = (value) => (Object.keys(value).length ? JSON.stringify(value) : undefined);

/** A short hash of a value, by which the address says which settings something was done with. */
export function fingerprint(value) {
  let hash = 0n;
  for (const letter of JSON.stringify(value))
    hash = (hash * 1000003n + BigInt(letter.codePointAt(0))) % (2n ** 61n - 1n);
  return hash.toString(36);
}

addEventListener("popstate", () => {
  clearTimeout(rewriting);
  rewriting = lastGesture = undefined;
  address.set(read());
});
