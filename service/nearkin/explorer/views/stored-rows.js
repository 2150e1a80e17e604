// Stored rows with all their cells, and a way to correct their targets.

import { NumberField, Select } from "../parts/controls.js";
import { asText, counted } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Problem, Status } from "../parts/result.js";
import { Table, usePage } from "../parts/table.js";
import { useCells } from "../state/computed.js";
import { useAction, useKeyedState } from "../state/results.js";
import { change } from "../state/stored.js";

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

/** Return a control for a row's target, and the part that writes all the corrections as one version. */
export function useCorrections({ at, dataset }) {
  const { name, version, target, classes } = dataset;
  const [drafts, setDrafts] = useKeyedState(version, new Map());
  const writing = useAction();
  const typed = (text) => (classes ? classes.find((label) => String(label) === text) : Number(text));
  const faulty = classes ? undefined : [...drafts].find(([, text]) => !Number.isFinite(typed(text)));
  function control({ row, actual, suggested }) {
    if (at.version) return String(actual);
    const set = (text) =>
      setDrafts(new Map([...drafts, [row, text]].filter(([own]) => own !== row || (text && text !== String(actual)))));
    const shared = {
      "aria-label": `${target} of row ${row}`,
      value: drafts.get(row) ?? String(actual),
      "data-changed": drafts.has(row),
    };
    if (!classes) return html`<${NumberField} ...${shared} onCommit=${set} />`;
    return html`<${Select} ...${shared} options=${[...new Set([actual, suggested ?? actual, ...classes])].map(String)} onPick=${set} />`;
  }
  function save() {
    const rows = [...drafts].map(([row, text]) => ({ row, values: { [target]: typed(text) } }));
    const text = `This changes ${target} in the stored dataset ${name} for everyone. You can undo it under Versions.`;
    const question = { title: `Correct ${counted(rows.length, "row")}?`, text, action: "Correct" };
    writing.run(() => change("datasets", dataset, question, { method: "PATCH", route: "/rows", json: { rows } }));
  }
  const part = html`
    ${
      drafts.size > 0 &&
      html`<div class="fields">
      <button type="button" class="primary" disabled=${Boolean(faulty)} onClick=${save}>Save ${counted(drafts.size, "correction")}</button>
      <button type="button" onClick=${() => setDrafts(new Map())}>Discard</button>
    </div>`
    }
    <${Problem} text=${faulty && `The new value for row ${faulty[0]} must be a number, such as 12.5.`} />
    <${Status} of=${writing} />
    ${writing.value?.version === version && html`<p class="notice" role="status">The corrections are saved as version ${version}.</p>`}`;
  return [control, part];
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
    <${Table} kind=${layoutOf(settings)} aria-busy=${Boolean(cells.busy)} caption="${caption}, with all ${counted(names.length + 1, "column")}"
      head=${["Row", ...head, ...names]} rows=${rows} />
    ${cells.error && html`<${Status} of=${cells} />`}
    ${pager}`;
}
