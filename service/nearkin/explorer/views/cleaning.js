// Cleaning a dataset: its gaps, its unusual cells and its near copies.

import { Fold } from "../parts/controls.js";
import { asText, count, counted } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Result, Status, Warnings } from "../parts/result.js";
import { useComputed } from "../state/computed.js";
import { useAction, useKeyedState } from "../state/results.js";
import { change, mayWrite } from "../state/stored.js";
import { Gaps } from "./gaps.js";
import { cell, StoredRows } from "./stored-rows.js";

const MOST_LISTED = 100;
// The rows to delete stand in the request's URL.
const MOST_TICKED = 500;

/** Rows that the user ticks, and writes to them. Without the right to write, there are no controls. */
function useTicked({ at, dataset }) {
  const [rows, setRows] = useKeyedState(dataset.version, []);
  const writing = useAction();
  const isOffered = mayWrite.get() && !at.version;
  const tick = (row, isOn) => setRows(isOn ? [...rows, row] : rows.filter((own) => own !== row));
  const box = (row) =>
    html`<input type="checkbox" aria-label="Tick row ${row}" checked=${rows.includes(row)} onChange=${({ target }) => tick(row, target.checked)} />`;
  function button(label, title, action, request) {
    const text = `This changes the stored dataset ${dataset.name} for everyone. You can undo it under Versions.`;
    const question = { title: `${title} ${counted(rows.length, "row")}?`, text, action };
    const write = () => writing.run(() => change("datasets", dataset, question, { route: "/rows", ...request }));
    return html`<button type="button" disabled=${!rows.length} onClick=${write}>${label}</button>`;
  }
  const query = rows.map((row) => ["row", row]);
  const saved = html`<p class="notice" role="status">Your change is saved.</p>`;
  return {
    ...{ rows, setRows, button },
    head: isOffered ? ["Tick"] : [],
    lead: (row) => (isOffered ? [box(row)] : []),
    actions: (others) =>
      isOffered &&
      html`<div class="fields">
        ${others}${button("Delete the rows", "Delete", "Delete", { method: "DELETE", query })}
        <span class="note">${counted(rows.length, "row")} ticked</span>
      </div>`,
    outcome: html`<${Status} of=${writing} />${writing.value?.version === dataset.version && saved}`,
  };
}

function Outliers({ settings, scope }) {
  const { dataset } = settings;
  const found = useComputed(dataset, "outliers", { ...scope, limit: MOST_LISTED }, { asJob: true });
  const ticked = useTicked(settings);
  function show({ rows, warnings }) {
    // Above 0, a row is likelier to have a wrong cell than none.
    const odd = rows.filter(({ score }) => score > 0);
    if (!odd.length) return html`<p>No row has a cell that stands out.</p>`;
    const lines = (cells, draw) => cells.map((own) => html`<div>${draw(own)}</div>`);
    const lead = ({ row, cells }) => [
      ...ticked.lead(row),
      lines(cells, ({ column, value }) => html`${column}: <strong>${cell(value)}</strong>`),
      lines(cells, ({ expected }) => cell(expected)),
    ];
    const patch = (cellOf) => {
      const values = (cells) => Object.fromEntries(cells.map((own) => [own.column, cellOf(own)]));
      const chosen = odd.filter(({ row }) => ticked.rows.includes(row));
      return { method: "PATCH", json: { rows: chosen.map(({ row, cells }) => ({ row, values: values(cells) })) } };
    };
    return html`
      <p class="note">These cells do not fit the rest of their row. That does not prove them wrong, so check each first.</p>
      <${StoredRows} settings=${settings} caption="The ${counted(odd.length, "most unusual row")}" items=${odd}
        head=${[...ticked.head, "Unusual cell", "Expected"]} lead=${lead} />
      ${ticked.actions([
        ticked.button(
          "Use the expected values",
          "Change the unusual cells of",
          "Change",
          patch(({ expected }) => expected),
        ),
        ticked.button(
          "Empty the cells",
          "Empty the unusual cells of",
          "Empty",
          patch(() => null),
        ),
      ])}
      <${Warnings} of=${warnings} shown=${dataset.warnings} />`;
  }
  return html`<${Result} of=${found} doing="Checking each cell against its row…">${show}<//>${ticked.outcome}`;
}

function Copies({ settings, scope }) {
  const { dataset } = settings;
  const found = useComputed(dataset, "duplicates", { ...scope, limit: MOST_LISTED }, { asJob: true });
  const ticked = useTicked(settings);
  function show({ n_groups, groups, warnings }) {
    if (!n_groups) return html`<p>No two rows look like one thing entered twice.</p>`;
    const items = groups.flatMap(({ rows, cells }, group) =>
      rows.map(({ row }, place) => ({ row, group, place, cells })),
    );
    const lead = ({ row, group, place, cells }) => [
      ...ticked.lead(row),
      html`<span class=${place ? "note" : "first-copy"}>${group + 1}</span>`,
      cells.length
        ? cells.map(
            ({ column, values }) => html`<div>${column}: <mark>${asText(values[place] ?? "missing")}</mark></div>`,
          )
        : "nothing",
    ];
    const later = items.filter(({ place }) => place > 0).map(({ row }) => row);
    const which = later.length > MOST_TICKED ? `${MOST_TICKED} of the later copies` : "all but the first of each group";
    const caption = `${groups.length < n_groups ? `The surest ${count(groups.length)} of ` : ""}${counted(n_groups, "group")}`;
    return html`
      <p class="note">The rows of a group are probably one thing, entered more than once.</p>
      <${StoredRows} settings=${settings} caption=${caption} items=${items} head=${[...ticked.head, "Group", "Differs in"]} lead=${lead} />
      ${ticked.actions(html`<button type="button" onClick=${() => ticked.setRows(later.slice(0, MOST_TICKED))}>Tick ${which}</button>`)}
      <${Warnings} of=${warnings} shown=${dataset.warnings} />`;
  }
  return html`<${Result} of=${found} doing="Comparing the rows…">${show}<//>${ticked.outcome}`;
}

const JOBS = [
  ["gaps", "Fill the gaps", Gaps],
  ["outliers", "Review the unusual cells", Outliers],
  ["copies", "Review the near copies", Copies],
];

export function Cleaning({ settings: { at, dataset, features } }) {
  // Here the target is a cell like any other, and is listed with them.
  const columns = dataset.columns.map((own) => (own.type === "target" ? { ...own, type: "ignore" } : own));
  const settings = { at, features, dataset: { ...dataset, columns } };
  const scope = { dataset: dataset.name, dataset_version: at.version && dataset.version };
  return JOBS.map(
    ([entry, title, Job]) =>
      html`<${Fold} at=${at} entry=${entry} title=${title}><${Job} settings=${settings} scope=${scope} /><//>`,
  );
}
