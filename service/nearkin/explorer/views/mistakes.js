// Where the model fails: its figures by segment, and the rows whose targets may be wrong.

import { Fold, keepAs, Select } from "../parts/controls.js";
import { asText, count, counted, figure, percent } from "../parts/format.js";
import { html } from "../parts/html.js";
import { lossOf } from "../parts/loss.js";
import { Result } from "../parts/result.js";
import { Table } from "../parts/table.js";
import { FIGURES, LABELS } from "../parts/words.js";
import { useComputed } from "../state/computed.js";
import { oneOf } from "../state/settings.js";
import { Correct } from "./corrections.js";
import { figureNames, interval } from "./figures.js";
import { StoredRows } from "./stored-rows.js";

const MOST_SUSPECTS = 200;
const MOST_CONFLICTS = 5;

const segmentName = (value) =>
  value === null ? "(missing)" : Array.isArray(value) ? value.join(" to ") : asText(value);

/** Segments that lack the figure come last. */
function worstFirst(segments, name) {
  const loss = ({ metrics }) => lossOf(name, metrics[name]) ?? -Number.MAX_VALUE;
  return segments.toSorted((a, b) => loss(b) - loss(a));
}

function Segments({ settings, run }) {
  const { at, dataset, abstain } = settings;
  const columns = dataset.columns.filter(({ type }) => !["vector", "id"].includes(type)).map(({ name }) => name);
  const by = oneOf(at.by, columns, undefined);
  const names = figureNames(settings);
  const name = oneOf(at.figure, names, dataset.classes ? "accuracy" : "rmse");
  const split = useComputed(dataset, "evaluate", by && { ...run.decided, by }, { after: run.evaluation });
  const line = (title, { n, answered, metrics, intervals }) => [
    title,
    count(n),
    ...(abstain ? [percent(answered)] : []),
    html`<strong>${figure(metrics[name])}</strong>`,
    interval(intervals[name], Boolean(dataset.classes)),
  ];
  const table = (reply) => html`<${Table} kind="figures" caption="${FIGURES[name]} by ${by}, worst first"
    head=${[by, "Rows", ...(abstain ? ["Answered"] : []), FIGURES[name], "95% interval"]}
    rows=${[line("All rows", reply), ...worstFirst(reply.segments, name).map((own) => line(segmentName(own.value), own))]} />`;
  return html`
    <div class="fields">
      <${Select} id="by" label=${LABELS.by} value=${by} options=${[["", "Choose a column…"], ...columns]} onPick=${keepAs("by")} />
      <${Select} id="figure" label="Figure" value=${name} options=${names.map((own) => [own, FIGURES[own]])} onPick=${keepAs("figure")} />
    </div>
    <${Result} id="segments" of=${split} controls=${["settings"]}>${table}<//>`;
}

function conflictNote({ n_conflicts, conflicts }) {
  const sets = conflicts.slice(0, MOST_CONFLICTS).map(({ rows }) => `rows ${rows.map(({ row }) => row).join(", ")}`);
  return `Equal features have different targets in ${counted(n_conflicts, "set")} of rows, such as ${sets.join("; ")}.`;
}

function Suspects({ settings, run }) {
  const { dataset, model } = settings;
  const audit = useComputed(dataset, "audit", { ...model, limit: MOST_SUSPECTS }, { after: run.base });
  const show = dataset.classes ? String : figure;
  function table(reply) {
    if (!reply.rows.length) return html`<p>No row is contradicted by its neighbors.</p>`;
    return html`
      <${StoredRows} settings=${settings} caption="The ${counted(reply.rows.length, "most suspect row")}" items=${reply.rows}
        head=${[dataset.target, "Neighbors say", dataset.classes ? "Their lead" : "Error ÷ spread"]}
        lead=${(row) => [html`<${Correct} settings=${settings} item=${row} />`, show(row.suggested), figure(row.score)]} />
      ${reply.n_conflicts > 0 && html`<p class="note">${conflictNote(reply)}</p>`}`;
  }
  return html`
    <p class="note">
      In these rows, ${dataset.target} differs from what the neighbors say. That does not prove it wrong, so check a row
      before you change it.
    </p>
    <${Result} of=${audit}>${table}<//>`;
}

export function Mistakes({ settings, run }) {
  if (!settings.tested || run.base.error) return html`<p class="empty">This needs the figures above.</p>`;
  return html`
    <${Segments} settings=${settings} run=${run} />
    <${Fold} at=${settings.at} entry="suspects" title="Review the suspect labels"><${Suspects} settings=${settings} run=${run} /><//>`;
}
