// One row, its prediction, and what a change to its cells does to that.

import { Fold, submitting } from "../parts/controls.js";
import { asText, counted, figure, percent, span } from "../parts/format.js";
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
import { answerOf, Reasons, unitsOf } from "./reasons.js";
import { isLong, shownColumns } from "./stored-rows.js";

const MOST_UNSCROLLED = 16;
const TYPING_MS = 400;
const MOST_CHANGES_NAMED = 3;

function Input({ column: { name, type, levels, text }, place, typed, at, isChanged }) {
  // `before` keeps the cells as they were predicted, for the answer to be compared with.
  const before = at.predict && (at.before ?? at.row ?? "{}");
  const edit = ({ target }) => go({ row: pack({ ...typed, [name]: target.value }), before, why: undefined }, "row");
  if (type === "text" || type === "vector") {
    const placeholder = type === "vector" ? "1.5, 2, …" : "";
    return html`<label class="whole-line"><span>${name}</span><textarea rows="3" placeholder=${placeholder} value=${text} data-changed=${isChanged} onInput=${edit} /></label>`;
  }
  const known = levels?.filter(({ level }) => level !== null);
  return html`
    <label><span>${name}</span><input autocomplete="off" list=${known && `levels-${place}`} value=${text} data-changed=${isChanged} onInput=${edit} /></label>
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
  return html`<p id="prediction" role="status">
    Predicted ${dataset.target}: <strong>${shown}</strong> <span class="note">${notes.filter(Boolean).join(" ")}</span>
  </p>`;
}

function WhatIf({ settings: { at, dataset, positive }, changes, before, after }) {
  const label = after.classes && (positive ?? before.predictions[0] ?? after.predictions[0]);
  const [from, to] = [before, after].map((reply) => answerOf(reply, label));
  if (typeof from !== "number" || typeof to !== "number") return null;
  const { name, level, change } = unitsOf(dataset, label);
  const named = ({ name: column, text, was }) => `${column} from ${was || "missing"} to ${text || "missing"}`;
  const isBrief = changes.length <= MOST_CHANGES_NAMED && !changes.some(({ text, was }) => isLong(text) || isLong(was));
  const what = isBrief ? changes.map(named).join(" and ") : counted(changes.length, "cell");
  return html`<p id="what-if" role="status">
    Changing ${what} moves ${name} from ${level(from)} to ${level(to)}: <strong>${change(to - from)}</strong>.
    ${" "}<button type="button" class="quiet" onClick=${() => go({ row: at.before, before: undefined })}>Undo</button>
    ${" "}<button type="button" class="quiet" onClick=${() => go({ before: undefined })}>Keep</button>
  </p>`;
}

function useAnswer(settings, { base, rule }, row) {
  const { at, dataset, model, voting, abstain, more } = settings;
  const shared = at.predict && model && row && { ...model, rows: [row], columns: shownColumns(settings) };
  const isSearch = dataset.task === "none";
  const include = isSearch
    ? ["explanation"]
    : [
        "probabilities",
        "explanation",
        ...(voting.isLearned ? ["reasons"] : []),
        ...(abstain?.farthest ? ["novelty"] : []),
      ];
  const fields = shared && {
    ...shared,
    include,
    ...(!isSearch && { ...rule.value, ...only(more, ["coverage", "adaptive"]) }),
  };
  return useComputed(dataset, isSearch ? "neighbors" : "predict", fields, {
    after: base.busy ? base : rule,
    delay: at.before ? TYPING_MS : DRAG_MS,
  });
}

function Grounds({ settings, row, reply, importance }) {
  const { at, dataset } = settings;
  const hasReasons = Boolean(reply.reasons?.[0]);
  const details = html`
    ${reply.classes && html`<${Votes} reply=${reply} />`}
    <${Neighbors} settings=${settings} row=${row} reply=${reply} importance=${importance} />`;
  // The gaps of the stored rows are told with the figures. There is one query, so its number says nothing.
  const warnings = reply.warnings
    .filter(({ code, rows }) => code !== "imputed" || rows)
    .map((own) => ({ ...own, rows: undefined }));
  return html`
    <${Warnings} of=${warnings} shown=${dataset.warnings} controls=${["settings"]} />
    ${hasReasons && html`<${Reasons} dataset=${dataset} reply=${reply} />`}
    ${hasReasons ? html`<${Fold} at=${at} entry="nearest" title="All the nearest rows, and what makes them near">${details}<//>` : details}`;
}

export function Query({ settings, run }) {
  const { at, dataset, model } = settings;
  const { inputs, typed, row } = readRow(settings);
  const earlier = readRow({ ...settings, at: { ...at, row: at.before ?? at.row } });
  const changes = inputs
    .map((own, i) => ({ ...own, was: earlier.inputs[i].text }))
    .filter((own) => own.was !== own.text);
  const answer = useAnswer(settings, run, row);
  const former = useAnswer(settings, run, changes.length > 0 && dataset.task !== "none" && earlier.row);
  const isMany = inputs.length > MOST_UNSCROLLED;
  const filling = useAction(typed);
  const fill = () =>
    filling.run(async ({ isCurrent }) => {
      const [{ values }] = await readRows(dataset, [
        ["offset", Math.floor(Math.random() * dataset.n_rows)],
        ["limit", 1],
      ]);
      const texts = Object.fromEntries(inputs.map(({ name }) => [name, asText(values[name])]));
      if (isCurrent()) go({ row: pack(texts), predict: "1", before: undefined, why: undefined });
    });
  const headline = (reply) =>
    reply.predictions &&
    html`
      <${Prediction} settings=${settings} threshold=${run.threshold} reply=${reply} />
      ${
        former.value
          ? html`<${WhatIf} settings=${settings} changes=${changes} before=${former.value} after=${reply} />`
          : html`<p class="note">Change a cell to see what that does to the answer.</p>`
      }`;
  return html`<div>
    <form onSubmit=${submitting(() => go({ predict: "1" }))}>
      ${isMany && html`<p class="caption">${inputs.length} cells</p>`}
      <div id="cells" class="cells ${isMany ? "scroll" : ""}">
        ${inputs.map(
          (column, place) => html`<${Input} key=${column.name} column=${column} place=${place} typed=${typed} at=${at}
          isChanged=${changes.some(({ name }) => name === column.name)} />`,
        )}
      </div>
      <div class="fields">
        <button id="predict" class="primary" disabled=${!model || !(run.rule.value || run.rule.busy)}>${dataset.task === "none" ? "Search" : "Predict"}</button>
        <button type="button" id="fill" onClick=${fill}>Fill from a stored row</button>
        <span class="note">An empty cell is missing.</span>
      </div>
    </form>
    <${Status} of=${filling} />
    <${Result} id="answer" of=${answer} controls=${["settings"]}>${headline}<//>
    </div>
    <${Result} of=${answer.error ? {} : answer} doing="">
      ${(reply) => html`<${Grounds} settings=${settings} row=${row} reply=${reply} importance=${run.base.value?.importance} />`}
    <//>`;
}
