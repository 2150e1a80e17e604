// Filling a dataset's missing cells, as a file or as a new dataset.

import { Field, NAME_RULE, submitting } from "../parts/controls.js";
import { asText, count, counted, freeName, percent, rounded } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Result, Status, Warnings } from "../parts/result.js";
import { link } from "../state/address.js";
import { fetchResult, runJob } from "../state/api.js";
import { useComputed } from "../state/computed.js";
import { useAction } from "../state/results.js";
import { mayWrite, refresh, useStored } from "../state/stored.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { StoredRows } from "./stored-rows.js";

const MOST_LISTED = 200;
const WHY_UNFILLED = {
  explained: (by) => `they go with certain values of ${by}, and so seem to be meant`,
  target: () => "that is the column to predict",
  too_many_levels: () => "it has too many different values",
  too_little_to_learn: () => "there is too little to learn from",
};

function certainty({ probability, interval }) {
  if (typeof probability === "number") return `${percent(probability)} likely`;
  return interval?.every((end) => end !== null)
    ? `likely ${interval.map((end) => rounded(Number(end))).join(" to ")}`
    : "–";
}

function Keep({ at, dataset }) {
  const datasets = useStored("datasets").value?.datasets;
  const [typed, setTyped] = useState();
  const name = typed ?? freeName(`${dataset.name}-filled`, datasets);
  const [storing, writing] = [useAction(dataset.version), useAction(dataset.version)];
  const json = { dataset: dataset.name, dataset_version: at.version && dataset.version, min_version: dataset.version };
  const store = () =>
    storing.run(async ({ onProgress }) => {
      if (datasets?.some((own) => own.name === name)) throw new Error(`The name ${name} is taken. Choose another.`);
      const { into } = await runJob("POST", "fill", { json: { ...json, into: name, limit: 1 }, onProgress });
      refresh();
      return into;
    });
  const write = () =>
    writing.run(async ({ onProgress }) => {
      const made = await runJob("POST", "fill", { json, headers: { Accept: "text/csv" }, onProgress });
      return URL.createObjectURL(await (await fetchResult(made)).blob());
    });
  useEffect(() => () => URL.revokeObjectURL(writing.value), [writing.value]);
  const file = `${dataset.name}-filled.csv`;
  const stored = storing.value?.name;
  return html`
    <form class="fields" onSubmit=${submitting(store)}>
      ${
        mayWrite.get() &&
        html`
        <${Field} id="filled-name" label="Name of the copy" ...${NAME_RULE} value=${name} onCommit=${setTyped} />
        <button id="store-filled" class="primary">Store a filled copy</button>`
      }
      <button type="button" id="write-filled" onClick=${write}>Make a CSV file</button>
    </form>
    <${Status} of=${storing} doing="Filling and storing…" />
    <${Status} of=${writing} doing="Making the file…" />
    ${stored && html`<p class="notice" role="status">The filled copy is stored as <a id="filled" href=${link({ dataset: stored })}>${stored}</a>.</p>`}
    ${writing.value && html`<p role="status"><a id="download-filled" href=${writing.value} download=${file}>Download ${file}</a></p>`}`;
}

export function Gaps({ settings, scope }) {
  const filled = useComputed(settings.dataset, "fill", { ...scope, limit: MOST_LISTED }, { asJob: true });
  const left = ({ column, n, reason, by }) =>
    html`<li>In ${column}, ${counted(n, "gap")} ${n === 1 ? "stays" : "stay"}: ${WHY_UNFILLED[reason](by)}.</li>`;
  const show = ({ n_filled, cells, unfilled, warnings }) => html`
    <p id="n-filled">
      ${n_filled ? `${counted(n_filled, "gap")} can be filled from the other columns.` : "There is no gap that can be filled."}
      ${" "}<span class="note">Only numbers and categories are filled. A model needs none of this, and ${settings.dataset.name} stays as it is.</span>
    </p>
    ${unfilled.length > 0 && html`<ul>${unfilled.map(left)}</ul>`}
    <${Warnings} of=${warnings} shown=${settings.dataset.warnings} />
    ${
      n_filled > 0 &&
      html`
      <${StoredRows} settings=${settings} items=${cells} head=${["Gap in", "Filled with", "How sure"]}
        caption=${cells.length < n_filled ? `The first ${count(cells.length)} gaps` : "Each gap"}
        lead=${(own) => [own.column, html`<strong>${asText(own.value)}</strong>`, certainty(own)]} />
      <${Keep} at=${settings.at} dataset=${settings.dataset} />`
    }`;
  return html`<${Result} of=${filled} doing="Predicting the missing cells…">${show}<//>`;
}
