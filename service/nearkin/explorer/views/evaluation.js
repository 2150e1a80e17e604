// The charts and figures of the settings in force.

import { Chart } from "../parts/chart.js";
import { html } from "../parts/html.js";
import { Status, Warnings } from "../parts/result.js";
import { useComputed } from "../state/computed.js";
import { CellRows } from "./cell-rows.js";
import { Decision, ratesOf } from "./decision.js";
import { Bayes, Figures, PerClass } from "./figures.js";
import { Matrix } from "./matrix.js";
import { Trust } from "./trust.js";

const MOST_CLASSES_BESIDE = 5;

function Plot({ kind, dataset, fields, after, point }) {
  const plot = useComputed(dataset, `plots/${kind}`, fields, { after });
  return html`<${Chart} id="${kind}-chart" of=${plot} point=${point} />`;
}

/** The marker of the decision in force on a curve of the rates `x` and `y`. */
function marker({ counts, rule, threshold }, x, y) {
  if (!counts || counts.tp === null || !rule.value) return [];
  const rates = ratesOf(counts);
  const cut = `score ${rule.value.strict ? ">" : "≥"} ${threshold}`;
  const words = threshold !== undefined ? cut : rule.value.costs ? "least cost" : "likeliest class";
  return rates[x] === null || rates[y] === null ? [] : [{ x: rates[x], y: rates[y], rule: words }];
}

function Results({ settings, run }) {
  const { dataset, abstain, positive } = settings;
  const { evaluation } = run;
  const scores = { dataset, fields: run.scored, after: positive === undefined ? evaluation : run.traced };
  const abstention =
    abstain && html`<${Plot} kind="abstention" dataset=${dataset} fields=${run.decided} after=${evaluation} />`;
  const figures = html`<${Figures} settings=${settings} run=${run} />`;
  const doubts = (run.solved.value ?? evaluation.value)?.warnings.filter(({ code }) => code !== "leak");
  const warnings = html`<${Warnings} of=${doubts} shown=${dataset.warnings} controls=${["settings"]} />`;
  if (!dataset.classes) {
    return html`
      <div class=${abstain ? "charts" : "beside"}><div>${figures}</div><${Plot} kind="predicted" ...${scores} />${abstention}</div>
      ${warnings}`;
  }
  return html`
    <div class="charts ${dataset.classes.length > MOST_CLASSES_BESIDE ? "many" : ""}">
      <${Matrix} settings=${settings} run=${run} />
      <${CellRows} settings=${settings} run=${run} />
      <${Plot} kind="roc" ...${scores} point=${marker(run, "fpr", "recall")} />
      <${Plot} kind="pr" ...${scores} point=${marker(run, "recall", "precision")} />
    </div>
    <div class="beside">
      <div>
        ${figures}
        <${Bayes} settings=${settings} run=${run} />
        ${dataset.classes.length > 2 && html`<${PerClass} of=${evaluation} />`}
      </div>
      <div><${Plot} kind="calibration" ...${scores} />${abstention}</div>
    </div>
    ${warnings}`;
}

export function Evaluation({ settings, run }) {
  const { dataset, tested, voting } = settings;
  if (!tested) return html`<p class="empty">The figures will show once the settings above are complete.</p>`;
  const failed = [run.base, run.traced, run.evaluation].find(({ error }) => error);
  return html`
    <${Trust} settings=${settings} run=${run} />
    ${dataset.classes?.length > 1 && html`<${Decision} settings=${settings} run=${run} />`}
    <${Status} of=${failed ?? run.base} controls=${["settings"]} doing=${voting.isLearned ? "Learning and testing the metric…" : "Testing the model…"} />
    ${!run.base.error && !run.traced.error && html`<div id="results"><${Results} settings=${settings} run=${run} /></div>`}`;
}
