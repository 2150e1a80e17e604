// Predicting every row of a file, which comes back with its own columns.

import { FilePicker, Select } from "../parts/controls.js";
import { fileKey, useFileColumns } from "../parts/file-columns.js";
import { FileOptions, queryOf, READING } from "../parts/file-options.js";
import { counted } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Status, Warnings } from "../parts/result.js";
import { fetchResult, pathOf, runJob } from "../state/api.js";
import { useAction } from "../state/results.js";
import { useEffect, useState } from "../vendor/hooks.js";

const FORMATS = { csv: "text/csv", parquet: "application/vnd.apache.parquet" };
// What the download's column `flags` says about a cell.
const FLAGS = {
  missing: "an empty cell, so the prediction rests more on the other cells",
  unseen: "a category that the model has never seen",
  out_of_range: "a number far outside the range of the stored rows",
};
// The flags say these in more detail. `imputed` may also be about the stored rows.
const FLAGGED = ["imputed", "empty_text", "unseen_category", "out_of_range"];

const listedIn = (response, header) => (response.headers.get(header) ?? "").split(", ").filter(Boolean);

async function score(model, file, query, format, onProgress) {
  const options = {
    file,
    onProgress,
    headers: { Accept: FORMATS[format] },
    query: [
      ...query,
      ["keep_columns", true],
      ["include", "probabilities"],
      ["include", "flags"],
      ["model_version", model.version],
    ],
  };
  const response = await fetchResult(await runJob("POST", `${pathOf("models", model.name)}/predict`, options));
  const codes = listedIn(response, "Nearkin-Warnings").filter((code) => !FLAGGED.includes(code));
  return {
    url: URL.createObjectURL(await response.blob()),
    name: `${file.name.replace(/\.[^.]*$/, "")}-scored.${format}`,
    flagged: listedIn(response, "Nearkin-Flagged-Rows").map((entry) => entry.split("=")),
    warnings: codes.map((code) => ({ code })),
  };
}

function Download({ scored: { url, name, flagged, warnings } }) {
  const line = ([flag, n]) => html`<li>
    ${counted(Number(n), "row")} ${n === "1" ? "has" : "have"} ${FLAGS[flag]}. Look for “${flag}” in the download's column “flags”.
  </li>`;
  return html`
    <p role="status">
      <a id="download" href=${url} download=${name}>Download ${name}</a>. It has your columns, and then the predictions.
    </p>
    ${flagged.length > 0 && html`<ul id="flagged" class="warnings">${flagged.map(line)}</ul>`}
    <${Warnings} of=${warnings} />`;
}

function Form({ model, file }) {
  const [options, setOptions] = useState({});
  const [format, setFormat] = useState("csv");
  const [read, sheetMenu] = useFileColumns(file, options, setOptions);
  const query = queryOf(options);
  const scoring = useAction([model.version, query, format]);
  const url = scoring.value?.url;
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  const start = () => scoring.run(({ onProgress }) => score(model, file, query, format, onProgress));
  return html`
    <div class="fields">
      ${sheetMenu}
      <${Select} label="Download as" value=${format} options=${[["csv", "CSV"], ["parquet", "Parquet"]]} onPick=${setFormat} />
      <button type="button" id="score" class="primary" disabled=${!read.value} onClick=${start}>Score</button>
    </div>
    <${Status} of=${read} controls=${["reading"]} doing="Reading the file…" />
    <${Status} of=${scoring} controls=${["reading"]} doing="Scoring…" />
    ${scoring.value && html`<${Download} scored=${scoring.value} />`}
    <${FileOptions} names=${READING.filter((own) => own !== "sheet" || !sheetMenu)} values=${options} onChange=${setOptions}
      error=${read.error ?? scoring.error} />`;
}

export function Scoring({ model }) {
  const [file, setFile] = useState(null);
  return html`
    <${FilePicker} id="to-score" title=${file?.name ?? "Drop a file of rows to predict, or pick one"} onPick=${setFile} />
    ${file && html`<${Form} key=${fileKey(file)} model=${model} file=${file} />`}`;
}
