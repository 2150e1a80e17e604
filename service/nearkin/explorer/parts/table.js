// Tables, bars and pages.

import { useKeyedState } from "../state/results.js";
import { count } from "./format.js";
import { html } from "./html.js";

const PAGE = 20;

/** A table that scrolls by itself. Each row is an array of cells, the first being its header. */
export function Table({ caption, head, rows, kind = "", ...rest }) {
  const line = ([first, ...cells]) =>
    html`<tr><th scope="row">${first}</th>${cells.map((cell, i) => html`<td data-label=${head[i + 1]}>${cell}</td>`)}</tr>`;
  return html`<div class="table ${kind}" ...${rest}>
    <p class="caption">${caption}</p>
    <div class="scroll" tabindex="0" role="group" aria-label=${caption}>
      <table aria-label=${caption}>
        <thead><tr>${head.map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
        <tbody>${rows.map(line)}</tbody>
      </table>
    </div>
  </div>`;
}

/** A bar that shows an interval within 0 to 1, with a text beside it. */
export function bar(low, high, text) {
  const style = { marginLeft: `${100 * low}%`, width: `${100 * Math.max(0, high - low)}%` };
  return html`<span class="barred"><span class="bar" aria-hidden="true"><i style=${style} /></span>${text}</span>`;
}

/** Return one page of `items`, and the buttons that turn it. A new `key` returns to the first page. */
export function usePage(items, key) {
  const [start, setStart] = useKeyedState(key, 0);
  const end = Math.min(start + PAGE, items.length);
  const pager = html`<div class="fields pager">
    <button type="button" disabled=${start === 0} onClick=${() => setStart(start - PAGE)}>Previous</button>
    <span class="note">${count(start + 1)} to ${count(end)} of ${count(items.length)}</span>
    <button type="button" disabled=${end === items.length} onClick=${() => setStart(end)}>Next</button>
  </div>`;
  return [items.slice(start, end), items.length > PAGE && pager];
}
