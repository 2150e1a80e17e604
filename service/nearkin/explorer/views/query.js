// One row, and its prediction.

import { submitting } from "../parts/controls.js";
import { asText, figure, percent, span } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Result, Status, Warnings } from "../parts/result.js";
import { bar, Table } from "../parts/table.js";
import { go, pack } from "../state/address.js";
import { readRows, useComputed } from "../state/computed.js";
import { useAction } from "../state/results.js";
import { readRow } from "../state/row.js";
import { DRAG_MS } from "../state/run.js";
import { only } from "../state/settings.js";
import { Neighbors } from "./neighbors.js";
import { shownColumns } from "./stored-rows.js";

const MOST_UNSCROLLED = 16;

function Input({ column: { name, type, levels, text }, place, typed }) {
  const edit = ({ target }) =>
    go({ row: pack({ ...typed, [name]: target.value }), predict: undefined, why: undefined }, "row");
  if (type === "text" || type === "vector") {
    const placeholder = type === "vector" ? "1.5, 2, …" : "";
    return html`<label class="whole-line"><span>${name}</span><textarea rows="3" placeholder=${placeholder} value=${text} onInput=${edit} /></label>`;
  }
  const known = levels?.filter(({ level }) => level !== null);
  return html`
    <label><span>${name}</span><input autocomplete="off" list=${known && `levels-${place}`} value=${text} onInput=${edit} /></label>
    ${known && html`<datalist id="levels-${place}">${known.map(({ level }) => html`<option value=${level} />`)}</datalist>`}`;
}

function Votes({
  reply: {
    classes,
    probabilities: [shares],
  },
}) {
  const votes = classes.map((label, i) => [String(label), shares[i]]);
  const cast = votes.filter(([, share]) => share > 0 || classes.length === 2).sort((a, b) => b[1] - a[1]);
  return html`<${Table} id="votes" kind="fitted short" caption="Votes" head=${["Class", "Share"]}
    rows=${cast.map(([label, share]) => [label, bar(0, share, figure(share))])} />`;
}

function Prediction({ settings: { dataset, positive }, threshold, reply }) {
  const [predicted] = reply.predictions;
  const shown = predicted === null ? "no answer" : reply.classes ? String(predicted) : figure(predicted);
  const notes = [
    predicted === null && "The model abstains on this row.",
    threshold !== undefined && `The model predicts ${positive} when its share of the votes reaches ${threshold}.`,
    reply.novelty && `The row is more unusual than ${percent(reply.novelty[0])} of the stored rows.`,
    reply.intervals && `Its interval is ${span(reply.intervals[0])}.`,
    reply.sets && `Its likely labels are ${reply.sets[0].join(", ")}.`,
  ];
  return html`
    <p id="prediction" role="status">Predicted ${dataset.target}: <strong>${shown}</strong> <span class="note">${notes.filter(Boolean).join(" ")}</span></p>
    ${reply.classes && html`<${Votes} reply=${reply} />`}`;
}

function useAnswer(settings, { base, rule }, row) {
  const { at, dataset, model, abstain, more } = settings;
  const shared = at.predict && model && { ...model, rows: [row], columns: shownColumns(settings) };
  const isSearch = dataset.task === "none";
  const include = isSearch
    ? ["explanation"]
    : ["probabilities", "explanation", ...(abstain?.farthest ? ["novelty"] : [])];
  const fields = shared && {
    ...shared,
    include,
    ...(!isSearch && { ...rule.value, ...only(more, ["coverage", "adaptive"]) }),
  };
  return useComputed(dataset, isSearch ? "neighbors" : "predict", fields, {
    after: base.busy ? base : rule,
    delay: DRAG_MS,
  });
}

export function Query({ settings, run }) {
  const { dataset, model } = settings;
  const { inputs, typed, row } = readRow(settings);
  const answer = useAnswer(settings, run, row);
  const isMany = inputs.length > MOST_UNSCROLLED;
  const filling = useAction(typed);
  const fill = () =>
    filling.run(async ({ isCurrent }) => {
      const [{ values }] = await readRows(dataset, [
        ["offset", Math.floor(Math.random() * dataset.n_rows)],
        ["limit", 1],
      ]);
      const texts = Object.fromEntries(inputs.map(({ name }) => [name, asText(values[name])]));
      if (isCurrent()) go({ row: pack(texts), predict: "1", why: undefined });
    });
  const show = (reply) => html`
    ${reply.predictions && html`<${Prediction} settings=${settings} threshold=${run.threshold} reply=${reply} />`}
    <${Warnings} of=${reply.warnings} shown=${settings.dataset.warnings} />
    <${Neighbors} settings=${settings} row=${row} reply=${reply} importance=${run.base.value?.importance} />`;
  return html`
    <form onSubmit=${submitting(() => go({ predict: "1" }))}>
      ${isMany && html`<p class="caption">${inputs.length} cells</p>`}
      <div id="cells" class="cells ${isMany ? "scroll" : ""}">
        ${inputs.map((column, place) => html`<${Input} key=${column.name} column=${column} place=${place} typed=${typed} />`)}
      </div>
      <div class="fields">
        <button id="predict" class="primary" disabled=${!model || !(run.rule.value || run.rule.busy)}>${dataset.task === "none" ? "Search" : "Predict"}</button>
        <button type="button" id="fill" onClick=${fill}>Fill from a stored row</button>
        <span class="note">An empty cell is missing.</span>
      </div>
    </form>
    <${Status} of=${filling} />
    <${Result} of=${answer}>${show}<//>`;
}
