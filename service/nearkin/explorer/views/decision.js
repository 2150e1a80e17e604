// How scores become decisions: the positive class, the threshold, and a goal that sets it.

import { keepAs, NumberField, Select } from "../parts/controls.js";
import { count, figure, percent } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Problem, Status } from "../parts/result.js";
import { LABELS } from "../parts/words.js";
import { go } from "../state/address.js";
import { CONFIDENCES, RATE_GOALS } from "../state/threshold.js";

const GOALS = [
  ["", "set by hand"],
  ["f1", "best F1"],
  ["youden", "best TPR − FPR"],
  ["min_recall", "recall of at least"],
  ["min_precision", "precision of at least"],
  ["max_fpr", "false-positive rate of at most"],
  ["top_share", "flag a share of at most"],
  ["cost", "least cost"],
];
const SURE = [
  ["", "the test rows"],
  ...CONFIDENCES.map((level) => [level, `new rows, ${Math.round(100 * level)}% sure`]),
];

/** A threshold or a goal is about one class, so the address then names it. */
const setCut = (positive, changes, gesture) => go({ positive: String(positive), ...changes }, gesture);
const byHand = (threshold) => ({ threshold, goal: undefined, rate: undefined, sure: undefined });

export const ratesOf = ({ tp, fp, tn, fn }) => {
  const share = (part, rest) => (part + rest ? part / (part + rest) : null);
  return { recall: share(tp, fn), precision: share(tp, fp), fpr: share(fp, tn) };
};

function Goal({ positive, run: { cut, threshold } }) {
  const pick = (goal) => setCut(positive, goal ? { goal, rate: undefined } : byHand(threshold));
  return html`
    <${Select} id="goal" label=${LABELS.goal} value=${cut.type} options=${cut.type === "stored" ? [...GOALS, ["stored", "that of the stored model"]] : GOALS} onPick=${pick} />
    ${
      cut.rate !== undefined &&
      html`<${NumberField} id="rate" value=${cut.rate} onCommit=${keepAs("rate")}
      label=${cut.type === "cost" ? "False alarms that a miss is worth" : "Share, 0 to 1"} />`
    }
    ${cut.type in RATE_GOALS && html`<${Select} id="sure" label=${LABELS.confidence} value=${cut.sure} options=${SURE} onPick=${keepAs("sure")} />`}`;
}

function Slider({ at, positive, run: { cut, threshold, counts } }) {
  const rates = counts && ratesOf(counts);
  const readings = [
    ["Recall", rates && figure(rates.recall)],
    ["Precision", rates && figure(rates.precision)],
    ["Missed", counts && count(counts.fn)],
    ["False alarms", counts && count(counts.fp)],
  ];
  return html`<div id="cut">
    <label class="slider">
      Threshold for ${String(positive)}
      <input id="slider" type="range" min="0" max="1" step="0.01" value=${threshold ?? 0.5}
        onInput=${({ target }) => setCut(positive, byHand(target.value), "slider")} />
    </label>
    <${NumberField} id="threshold" label="Exactly" placeholder=${cut.type ? "…" : "likeliest wins"}
      value=${String(threshold ?? (cut.type ? "" : (at.threshold ?? "")))} onCommit=${(text) => setCut(positive, byHand(text || undefined))} />
    <dl id="readings">${readings.map(([name, text]) => html`<div><dt>${name}</dt><dd>${text ?? "…"}</dd></div>`)}</dl>
  </div>`;
}

function reached({ flagged, bound }, { goal: { type, confidence = 0.95 } }) {
  const rate = {
    min_recall: "recall is at least",
    min_precision: "precision is at least",
    max_fpr: "false-positive rate is at most",
  };
  const promise =
    bound === null
      ? ""
      : ` With ${Math.round(100 * confidence)}% confidence, the ${rate[type]} ${figure(bound)} on new rows.`;
  return `This threshold flags ${percent(flagged)} of the rows.${promise}`;
}

export function Decision({ settings: { at, dataset, positive, more }, run }) {
  const labels = dataset.classes.map(String);
  const options = labels.length === 2 ? labels : [["", "none: the likeliest class wins"], ...labels];
  const hasCut = positive !== undefined && !more.costs;
  return html`
    <div class="fields">
      <${Select} id="positive" label=${LABELS.positive_label} value=${String(positive ?? "")} options=${options}
        onPick=${(label) => go({ positive: label || undefined, threshold: undefined })} />
      ${hasCut && html`<${Goal} positive=${positive} run=${run} />`}
    </div>
    <${Problem} text=${run.cut.problem} />
    <${Status} of=${run.solved} controls=${["settings"]} doing="Finding the threshold…" />
    ${run.solved.value && html`<p id="reached" role="status">${reached(run.solved.value, run.cut)}</p>`}
    ${hasCut && html`<${Slider} at=${at} positive=${positive} run=${run} />`}`;
}
