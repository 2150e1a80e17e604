// Stored rows with all their cells.

import { asText, counted } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Status } from "../parts/result.js";
import { Table, usePage } from "../parts/table.js";
import { useCells } from "../state/computed.js";

const LONG_TEXT = 30;
const MOST_COLUMNS_IN_BLOCKS = 4;

/** The columns other than the target: the id, then those in use, then the rest. */
export function shownColumns({ dataset: { columns }, features }) {
  const ordered = new Set([...columns.filter(({ type }) => type === "id"), ...features, ...columns]);
  return [...ordered].filter(({ type }) => type !== "target").map(({ name }) => name);
}

/** On a phone, rows that are mostly text read better as blocks than in a table that scrolls. */
export const layoutOf = ({ dataset: { columns } }) =>
  columns.length <= MOST_COLUMNS_IN_BLOCKS && columns.some(({ type }) => type === "text") ? "wide cards" : "wide";

export const isLong = (value) => typeof value === "string" && value.length > LONG_TEXT;

export function cell(value) {
  const text = asText(value);
  if (value === null) return html`<span class="note">missing</span>`;
  if (Array.isArray(value)) return html`<span class="clipped" title=${text}>${text}</span>`;
  return isLong(text) ? html`<span class="long">${text}</span>` : text;
}

/** `head` and `lead` give the columns that stand between a row's number and its cells. */
export function StoredRows({ settings, caption, items, head, lead }) {
  const [page, pager] = usePage(items, [caption, items[0]]);
  const cells = useCells(
    settings.dataset,
    page.map(({ row }) => row),
  );
  const names = shownColumns(settings);
  const rows = page.map((item) => [
    String(item.row),
    ...lead(item),
    ...names.map((name) => (cells.value ? cell(cells.value.get(item.row)[name]) : "…")),
  ]);
  return html`
    <${Table} kind=${layoutOf(settings)} aria-busy=${Boolean(cells.busy)} caption="${caption}, with all ${counted(settings.dataset.columns.length, "column")}"
      head=${["Row", ...head, ...names]} rows=${rows} />
    ${cells.error && html`<${Status} of=${cells} />`}
    ${pager}`;
}
