// Tuning. The address holds a fingerprint of what was tuned, so the result goes when any of that changes.

import { Drawing } from "../parts/chart.js";
import { keepAs, Select } from "../parts/controls.js";
import { figure } from "../parts/format.js";
import { html } from "../parts/html.js";
import { lossOf } from "../parts/loss.js";
import { Status, Warnings } from "../parts/result.js";
import { describeVoting, FIGURES, LABELS } from "../parts/words.js";
import { fingerprint, go } from "../state/address.js";
import { useComputed } from "../state/computed.js";
import { oneOf, VOTING } from "../state/settings.js";

const USUAL_METRICS = ["euclidean", "manhattan"];

/** A goal moves the threshold with the model, so then only figures that need no threshold are offered. */
function objectivesFor({ dataset, positive }, { cut }) {
  if (!dataset.classes) return ["rmse", "mae", "r2"];
  if (positive === undefined) return ["accuracy", "balanced_accuracy", "macro_f1", "brier"];
  return ["roc_auc", "average_precision", "brier", ...(cut.type ? [] : ["f1", "accuracy", "balanced_accuracy"])];
}

function tuningFields({ tested, scoring, features, more, voting }, { cut, rule }, objective) {
  if (!tested || cut.problem) return null;
  const { k: _k, scaling: _scaling, weighting: _weighting, metric = { type: voting.metric }, ...fixed } = tested;
  const triesBoth =
    USUAL_METRICS.includes(metric.type) && !more.metric && !features.some(({ type }) => type === "text");
  return {
    ...fixed,
    ...(cut.type ? scoring : rule.value),
    objective,
    grid: { metric: triesBoth ? USUAL_METRICS : [metric] },
  };
}

function Outcome({ spec, voting, now }) {
  const { best, score, corrected_score, objective, warnings } = spec.usermeta;
  const found = {
    ...best,
    metric: best.metric.type ?? best.metric,
    scaling: voting.isLearned ? undefined : best.scaling,
  };
  const isInForce = VOTING.every((name) => found[name] === voting[name]);
  const current = now?.metrics[objective] ?? null;
  const isBehind = lossOf(objective, current) > lossOf(objective, score);
  const isNoGain = current !== null && (!isBehind || figure(current) === figure(score));
  const adopt = () => go(Object.fromEntries(VOTING.map((name) => [name, found[name]])));
  const verdict =
    current === null
      ? ""
      : ` The settings in force have ${figure(current)}${isNoGain ? ", so there is little or nothing to gain" : ""}.`;
  return html`
    <p id="tuned" role="status">
      The best ${FIGURES[objective]} found${best.threshold === undefined ? "" : ` at threshold ${best.threshold}`}
      ${" "}is ${figure(score)}, with the ${describeVoting(best)}. The best of many tries tends to be lucky, so expect about
      ${" "}${figure(corrected_score)} on new rows.${isInForce ? " These settings are in force." : verdict}
    </p>
    ${!isInForce && html`<button type="button" id="adopt" class=${isNoGain ? "" : "primary"} onClick=${adopt}>Use these settings</button>`}
    <${Warnings} of=${warnings} shown=${now?.warnings} controls=${["settings"]} />
    <div id="tuning-chart"><${Drawing} spec=${spec} /></div>`;
}

export function Tuning({ settings, run }) {
  const { at, dataset, voting } = settings;
  const objectives = objectivesFor(settings, run);
  const objective = oneOf(at.objective, objectives, objectives[0]);
  const fields = tuningFields(settings, run, objective);
  const mark = fingerprint([dataset.version, fields]);
  const tuned = useComputed(dataset, "plots/tuning", at.tuned === mark && fields, { asJob: true });
  const toggle = () => (tuned.error ? tuned.retry() : go({ tuned: tuned.busy ? undefined : mark }));
  return html`<div id="tuning">
    <div class="fields">
      <${Select} id="objective" label=${LABELS.objective} value=${objective} onPick=${keepAs("objective")}
        options=${objectives.map((name) => [name, FIGURES[name]])} />
      <button type="button" id="tune" class=${tuned.busy ? "" : "primary"} disabled=${!fields} onClick=${toggle}>
        ${tuned.busy ? "Cancel" : "Tune"}
      </button>
    </div>
    <${Status} of=${tuned} controls=${["settings"]} doing="Trying each setting…" />
    ${tuned.value && html`<${Outcome} spec=${tuned.value} voting=${voting} now=${run.evaluation.value} />`}
  </div>`;
}
