// A file of outcomes, which goes into a model's dataset and so tests the model.

import { FilePicker } from "../parts/controls.js";
import { fileKey, useFileColumns } from "../parts/file-columns.js";
import { FileOptions, queryOf, READING } from "../parts/file-options.js";
import { counted } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Problem, Status, Warnings } from "../parts/result.js";
import { runJob } from "../state/api.js";
import { useAction } from "../state/results.js";
import { change } from "../state/stored.js";
import { useState } from "../vendor/hooks.js";

function Form({ dataset, target, file, onAdded }) {
  const [options, setOptions] = useState({});
  const [read, sheetMenu] = useFileColumns(file, options, setOptions);
  const query = queryOf(options);
  const sending = useAction(query);
  const lacking = read.value && [target, dataset.id].find((name) => name && !read.value.columns.includes(name));
  const effect = dataset.id
    ? `A row whose ${dataset.id} is known is updated, and any other is added.`
    : "Every row is added, even one that is there already.";
  const text = `This changes the stored dataset ${dataset.name} for everyone. ${effect} You can undo it under its Versions.`;
  const send = () =>
    sending.run(async ({ onProgress }) => {
      const question = { title: `Add ${file.name}?`, text, action: "Add" };
      const request = { method: "POST", route: "/rows", file, query, onProgress, send: runJob };
      const reply = await change("datasets", dataset, question, request);
      if (reply) onAdded({ name: file.name, before: dataset, after: reply });
    });
  return html`
    <div class="fields">
      ${sheetMenu}
      <button type="button" id="add-outcomes" class="primary" disabled=${!read.value || Boolean(lacking)} onClick=${send}>Add these outcomes</button>
    </div>
    <${Status} of=${read} controls=${["reading"]} doing="Reading the file…" />
    <${Status} of=${sending} controls=${["reading"]} doing="Adding the outcomes…" />
    <${Problem} text=${lacking && `The file has no column ${JSON.stringify(lacking)}. Add it, or pick another file.`} />
    <${Warnings} of=${read.value?.warnings} controls=${["reading"]} />
    <${FileOptions} names=${READING.filter((own) => own !== "sheet" || !sheetMenu)} values=${options} onChange=${setOptions}
      error=${read.error ?? sending.error} warnings=${read.value?.warnings} />`;
}

function Added({ name, before, after }) {
  const waiting = after.n_unlabelled > 0 ? `, ${after.n_unlabelled} of them still without an outcome` : "";
  return html`
    <p id="outcomes-added" class="notice" role="status">
      ${name} is added. ${after.name} now has ${counted(after.n_rows, "row")}${waiting}.
    </p>
    <${Warnings} of=${after.warnings} shown=${before.warnings} />`;
}

export function Outcomes({ model, dataset }) {
  const [{ file, added }, set] = useState({});
  const target = model.target ?? dataset.target;
  const needs = dataset.id
    ? `A row that is already in ${dataset.name} needs only its ${dataset.id} and its ${target}. A new one needs all its columns.`
    : `Each row needs its ${target} and the other columns of ${dataset.name}.`;
  return html`
    <h3>Add outcomes</h3>
    <p class="note">An outcome is what really happened. The model is tested on each before it learns from it. ${needs}</p>
    <${FilePicker} id="outcomes" title=${file?.name ?? "Drop a file of outcomes, or pick one"} onPick=${(own) => set({ file: own })} />
    ${file && html`<${Form} key=${fileKey(file)} dataset=${dataset} target=${target} file=${file} onAdded=${(own) => set({ added: own })} />`}
    ${added && html`<${Added} ...${added} />`}`;
}
