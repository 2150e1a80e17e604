// The first view: a place to drop a file, and what the server stores.

import { count } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Result, Section } from "../parts/result.js";
import { Table } from "../parts/table.js";
import { describeModel, TASKS } from "../parts/words.js";
import { link } from "../state/address.js";
import { brokenIn, mayWrite, useStored } from "../state/stored.js";
import { Upload } from "./upload.js";

const linkTo = (kind, name) => html`<a href=${link({ [kind]: name })}>${name}</a>`;

const none = (advice) => html`<p class="empty">There are none yet. ${mayWrite.get() && advice}</p>`;

function datasetList({ datasets }) {
  if (!datasets.length) return none("Add a file above.");
  const rows = datasets.map(({ name, task, n_rows }) => [linkTo("dataset", name), TASKS[task], count(n_rows)]);
  return html`<${Table} kind="fitted whole" caption="Open one to build a model" head=${["Name", "Task", "Rows"]} rows=${rows} />`;
}

function modelList(reply) {
  if (!reply.models.length) return none("Open a dataset, and save a model of it.");
  const broken = brokenIn(reply);
  const rows = reply.models.map((model) => [
    linkTo("model", model.name),
    model.dataset,
    broken.has(model.name) ? html`<strong class="broken">Broken: it cannot predict now</strong>` : describeModel(model),
  ]);
  return html`<${Table} kind="cards whole" caption="Open one to call it, compare it or score a file"
    head=${["Name", "Dataset", "Settings"]} rows=${rows} />`;
}

export function Home() {
  const datasets = useStored("datasets");
  const models = useStored("models");
  return html`
    ${mayWrite.get() && html`<${Section} id="upload" title="Add a dataset"><${Upload} datasets=${datasets.value?.datasets} /><//>`}
    <div class="halves">
      <${Section} id="datasets" title="Datasets"><${Result} of=${datasets}>${datasetList}<//><//>
      <${Section} id="models" title="Models"><${Result} of=${models}>${modelList}<//><//>
    </div>`;
}
