// The view of a stored model.

import { Calls } from "../parts/calls.js";
import { Delete } from "../parts/delete.js";
import { asText } from "../parts/format.js";
import { History } from "../parts/history.js";
import { html } from "../parts/html.js";
import { Importance } from "../parts/importance.js";
import { Section, Status, Warnings } from "../parts/result.js";
import { useOpeningStep } from "../parts/steps.js";
import { Table } from "../parts/table.js";
import { describeModel, describeVoting, LABELS } from "../parts/words.js";
import { link } from "../state/address.js";
import { aimed } from "../state/aim.js";
import { pathOf } from "../state/api.js";
import { stateOf } from "../state/reopen.js";
import { readRow } from "../state/row.js";
import { readSettings, VOTING } from "../state/settings.js";
import { mayWrite, useStored } from "../state/stored.js";
import { Compare } from "./compare.js";
import { Live } from "./live.js";
import { Outcomes } from "./outcomes.js";
import { Scoring } from "./scoring.js";
import { Upkeep } from "./upkeep.js";

function Settings({ model, dataset }) {
  const { abstain, ...others } = model;
  const fields = Object.entries({ ...others, ...abstain }).filter(
    ([name]) => name in LABELS && ![...VOTING, "task", "target", "dataset_version"].includes(name),
  );
  const version = model.dataset_version;
  const href = link({ dataset: model.dataset, version, versions: 1 });
  const pinned = mayWrite.get() ? html`stays on <a href=${href}>one version</a>` : "stays on one version";
  const rows = [
    ["Dataset", html`<a href=${link({ dataset: model.dataset })}>${model.dataset}</a>`],
    ...(version ? [[LABELS.dataset_version, pinned]] : []),
    ...(dataset ? [["Predicts", dataset.target]] : []),
    ["Neighbors", describeVoting(model.spec ?? model)],
    ...fields.map(([name, value]) => [LABELS[name], asText(value)]),
  ];
  return html`<${Table} id="fields" kind="fitted whole" caption="Revision ${model.revision}" head=${["Setting", "Value"]} rows=${rows} />`;
}

function Parts({ at, model }) {
  // A broken model has no `spec`, and can only be restored or deleted.
  const path = model.spec && pathOf("datasets", model.dataset);
  // A key that cannot write may call a pinned model, but may look only at the newest version.
  const described = useStored(path, mayWrite.get() ? model.dataset_version : undefined);
  const dataset =
    described.value && aimed(described.value, { ...model, target: model.target ?? described.value.target });
  // Outcomes go to the newest version, and test a pinned model too.
  const newest = useStored(path).value;
  useOpeningStep(at.step, !described.busy);
  const state = dataset && stateOf(model, dataset);
  const mayTest = dataset && (model.dataset_version ?? dataset.version) === dataset.version;
  return html`
    <${Section} id="model" title="Model ${model.name}">
      <${Warnings} of=${model.warnings} />
      <${Status} of=${described} />
      <div class="halves">
        <div>
          <${Settings} model=${model} dataset=${dataset} />
          ${mayTest && html`<p><a id="reopen" href=${link(state)}>Evaluate it, try a row or change it</a></p>`}
        </div>
        ${model.importance && html`<div><${Importance} shares=${model.importance} /></div>`}
      </div>
    <//>
    ${
      newest &&
      html`<${Section} id="live" title="How it is doing">
      <${Live} model=${model} dataset=${newest} />
      ${mayWrite.get() && html`<${Outcomes} model=${model} dataset=${newest} />`}
    <//>`
    }
    ${mayWrite.get() && html`<${Section} id="upkeep" title="Refits and promotions"><${Upkeep} at=${at} model=${model} /><//>`}
    ${model.spec && html`<${Section} id="scoring" title="Score a file"><${Scoring} model=${model} /><//>`}
    ${state && html`<${Section} id="calls" title="Call it from a program"><${Calls} name=${model.name} row=${readRow(readSettings(state, dataset)).row} /><//>`}
    ${mayTest && html`<${Section} id="compare" title="Compare it"><${Compare} at=${at} model=${model} dataset=${dataset} /><//>`}
    ${
      mayWrite.get() &&
      html`<${Section} id="revisions" title="Revisions">
      <${History} kind="models" name=${model.name} describe=${({ fields }) => `${fields.dataset}, ${describeModel(fields)}`} />
      <${Delete} kind="models" entry=${model} />
    <//>`
    }`;
}

export function Model({ at }) {
  const described = useStored(pathOf("models", at.model));
  return html`
    <${Status} of=${described} />
    ${described.value && html`<${Parts} at=${at} model=${described.value} />`}`;
}
