// A stored model against another, or against one of its earlier revisions, on the same test rows.

import { keepAs, Select } from "../parts/controls.js";
import { count, figure, percent, span } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Problem, Result, Warnings } from "../parts/result.js";
import { Table } from "../parts/table.js";
import { TestMethod } from "../parts/test-method.js";
import { FIGURES } from "../parts/words.js";
import { pathOf, runJob } from "../state/api.js";
import { useResult } from "../state/results.js";
import { readTest, usualPositive } from "../state/settings.js";
import { useStored } from "../state/stored.js";

/** The models of the same dataset, the earlier revisions, and then the models of the `alike` datasets. */
function useRivals(model, alike) {
  const models = useStored("models").value?.models ?? [];
  const modelsOf = (dataset, suffix) =>
    models
      .filter((own) => own.dataset === dataset && own.name !== model.name)
      .map((own) => ({ ...own, id: own.name, title: own.name + suffix }));
  const revisions = useStored(`${pathOf("models", model.name)}/versions`).value?.versions ?? [];
  const earlier = revisions.filter(({ version }) => version < model.version);
  return [
    ...modelsOf(model.dataset, ""),
    ...earlier.map(({ version, fields }) => ({
      ...fields,
      name: model.name,
      version,
      id: `@${version}`,
      title: `revision ${version}`,
    })),
    ...alike.flatMap(({ name }) => modelsOf(name, `, of ${name}`)),
  ];
}

function Differences({ reply: { n, answered, differences, warnings }, names }) {
  const rows = Object.entries(differences)
    .filter(([, own]) => own)
    .map(([name, { a, b, difference, interval, p_value }]) => [
      FIGURES[name],
      ...[a, b, difference].map(figure),
      span(interval),
      figure(p_value),
    ]);
  const caption =
    answered < 1
      ? `On the ${percent(answered)} of ${count(n)} test rows that both answer`
      : `On the same ${count(n)} test rows`;
  return html`
    <${Table} id="differences" kind="cards" caption=${caption} head=${["Figure", ...names, "Difference", "95% interval", "p-value"]} rows=${rows} />
    <p class="note">If an interval includes 0, the difference may be chance.</p>
    <${Warnings} of=${warnings} />`;
}

export function Compare({ at, model, dataset }) {
  const datasets = useStored("datasets").value?.datasets ?? [];
  const tests = datasets.filter(({ name, task }) => name !== dataset.name && task === dataset.task);
  const rivals = useRivals(model, tests);
  const rival = rivals.find(({ id }) => id === at.against);
  const other = tests.find(({ name }) => name === at.on);
  const isLearned = [model, rival].some((own) => (own?.metric?.type ?? own?.metric) === "learned");
  const test = other ? { validation: { type: "dataset", name: other.name } } : readTest(at, dataset, isLearned);
  const side = ({ name, version }) => ({ model: name, model_version: version });
  const positive_label = model.positive_label ?? rival?.positive_label ?? usualPositive(dataset);
  const problem =
    (rival?.positive_label ?? positive_label) === positive_label
      ? test.problem
      : `The two cannot be compared, because their positive classes differ: ${positive_label} and ${rival.positive_label}.`;
  const json = rival && !problem && { a: side(model), b: side(rival), validation: test.validation, positive_label };
  const versions = datasets.filter(({ name }) => [model.dataset, rival?.dataset, other?.name].includes(name));
  const compared = useResult(json && versions.length && [json, versions], (context) =>
    runJob("POST", "compare", { json, ...context }),
  );
  if (!rivals.length)
    return html`<p class="empty">Save another model or revision, and you can compare the two here.</p>`;
  return html`
    <div class="fields">
      <${Select} id="against" label="Against" value=${rival?.id} onPick=${keepAs("against")}
        options=${[["", "Choose…"], ...rivals.map(({ id, title }) => [id, title])]} />
      <${Select} id="on" label="Test rows" value=${other?.name} onPick=${keepAs("on")}
        options=${[["", `its own dataset`], ...tests.map(({ name }) => name)]} />
      ${!other && html`<${TestMethod} at=${at} dataset=${dataset} test=${test} />`}
    </div>
    <${Problem} text=${problem} />
    <${Result} of=${compared} doing="Testing both…">${(reply) => html`<${Differences} reply=${reply} names=${[model.name, rival.title]} />`}<//>`;
}
