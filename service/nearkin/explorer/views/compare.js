// A stored model against another, or against one of its earlier revisions, on the same test rows.

import { keepAs, Select } from "../parts/controls.js";
import { asText, count, figure, percent, span } from "../parts/format.js";
import { html } from "../parts/html.js";
import { lossOf } from "../parts/loss.js";
import { Problem, Result, Warnings } from "../parts/result.js";
import { Table } from "../parts/table.js";
import { TestMethod } from "../parts/test-method.js";
import { FIGURES, LABELS } from "../parts/words.js";
import { pathOf, runJob } from "../state/api.js";
import { useResult } from "../state/results.js";
import { readTest, usualPositive } from "../state/settings.js";
import { brokenIn, mayWrite, useStored } from "../state/stored.js";

const DECIDING = ["rmse", "risk", "roc_auc", "accuracy"];

const titleOf = (name) => ({ ...FIGURES, risk: "Mean cost" })[name];

/** The models of the same dataset, the earlier revisions, and then the models of the `alike` datasets. */
function useRivals(model, datasets, alike) {
  const listed = useStored("models").value;
  const broken = listed && brokenIn(listed);
  // Testing a model on an old version looks into history.
  const mayTest = ({ dataset_version: pin }) =>
    !pin || mayWrite.get() || datasets.some(({ version }) => version === pin);
  const models = listed?.models.filter((own) => !broken.has(own.name) && mayTest(own)) ?? [];
  const modelsOf = (dataset, suffix) =>
    models
      .filter((own) => own.dataset === dataset && own.name !== model.name)
      .map((own) => ({ ...own, id: own.name, title: own.name + suffix }));
  const revisions = useStored(mayWrite.get() && `${pathOf("models", model.name)}/versions`).value?.versions ?? [];
  const earlier = revisions.filter(({ version }) => version < model.version);
  return [
    ...modelsOf(model.dataset, ""),
    ...earlier.map(({ version, revision, fields }) => ({
      ...fields,
      name: model.name,
      version,
      id: `@${version}`,
      title: `revision ${revision}`,
    })),
    ...alike.flatMap(({ name }) => modelsOf(name, `, of ${name}`)),
  ];
}

/** The settings in which two models differ. Each side is a model's fields, and its `spec` in the comparison. */
function Unlike({ sides, names }) {
  const [a, b] = sides.map(([{ abstain, task: _task, ...fields }, spec]) => ({ ...fields, ...abstain, ...spec }));
  const others = (own, other) => own.features?.filter((name) => !other.features?.includes(name)).join(", ") || "–";
  function cell(name, own, other) {
    if (name === "features") return others(own, other);
    // All of the store's writes share one count of versions, so only their order says anything.
    if (name.endsWith("_version")) return own[name] > other[name] ? "newer" : own[name] < other[name] ? "older" : "–";
    return asText(own[name]) || "–";
  }
  const labels = { dataset: "Dataset", ...LABELS, fit_version: "Version that it learned from" };
  const rows = Object.entries({ ...labels, features: "Columns that only it uses" })
    .map(([name, label]) => [label, cell(name, a, b), cell(name, b, a)])
    .filter(([, first, second]) => first !== second);
  if (!rows.length) return html`<p id="unlike">The two have the same settings.</p>`;
  return html`<${Table} id="unlike" kind="cards whole" caption="How they differ" head=${["Setting", ...names]} rows=${rows} />`;
}

/** One figure decides, since among many some would differ by chance: the first in which the two are not equal. */
function verdict(differences, names) {
  const name = DECIDING.find((own) => differences[own]?.interval && differences[own].difference !== 0);
  if (!name) return "These test rows show no difference between the two.";
  const { a, b, interval } = differences[name];
  const [better, best, worst] = lossOf(name, a) < lossOf(name, b) ? [names[0], a, b] : [names[1], b, a];
  const figures = `${titleOf(name)} ${figure(best)} against ${figure(worst)}`;
  return interval[0] > 0 || interval[1] < 0
    ? `The better one is ${better}, with ${figures}. That is unlikely to be chance.`
    : `Neither is clearly better. The lead of ${better}, with ${figures}, may be chance.`;
}

function Differences({ reply: { n, answered, differences, spec, warnings }, models, names }) {
  const rows = Object.entries(differences)
    .filter(([name, own]) => own && titleOf(name))
    .map(([name, { a, b, difference, interval, p_value }]) => [
      titleOf(name),
      ...[a, b, difference].map(figure),
      span(interval),
      figure(p_value),
    ]);
  const caption =
    answered < 1
      ? `On the ${percent(answered)} of ${count(n)} test rows that both answer`
      : `On the same ${count(n)} test rows`;
  return html`
    <p id="verdict" class="notice" role="status">${verdict(differences, names)}</p>
    <${Unlike} sides=${[[models[0], spec.a], [models[1], spec.b]]} names=${names} />
    <${Table} id="differences" kind="cards" caption=${caption} head=${["Figure", ...names, "Difference", "95% interval", "p-value"]} rows=${rows} />
    <p class="note">If an interval includes 0, the difference may be chance.</p>
    <${Warnings} of=${warnings} />`;
}

export function Compare({ at, model, dataset }) {
  const datasets = useStored("datasets").value?.datasets ?? [];
  const tests = datasets.filter(({ name, task }) => name !== dataset.name && task === dataset.task);
  const rivals = useRivals(model, datasets, tests);
  const rival = rivals.find(({ id }) => id === at.against);
  const other = tests.find(({ name }) => name === at.on);
  const isLearned = [model.spec, rival].some((own) => (own?.metric?.type ?? own?.metric) === "learned");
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
    <${Result} of=${compared} controls=${["test"]} doing="Testing both…">${(reply) => html`<${Differences} reply=${reply} models=${[model, rival]} names=${[rival.name === model.name ? `revision ${model.revision}` : model.name, rival.title]} />`}<//>`;
}
