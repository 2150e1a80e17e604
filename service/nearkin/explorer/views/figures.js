// The tables of an evaluation.

import { count, figure, percent, span } from "../parts/format.js";
import { html } from "../parts/html.js";
import { inPageWords } from "../parts/messages.js";
import { Result } from "../parts/result.js";
import { bar, Table, usePage } from "../parts/table.js";
import { FIGURES } from "../parts/words.js";
import { useComputed } from "../state/computed.js";

const OVERALL = ["accuracy", "error_rate", "balanced_accuracy"];
const BINARY = ["recall", "fpr", "precision", "npv", "f1", ...OVERALL, "roc_auc", "average_precision"];

export function figureNames({ dataset, positive }) {
  if (!dataset.classes) return ["rmse", "mae", "r2"];
  return positive === undefined ? [...OVERALL, "macro_f1", "brier"] : BINARY;
}

/** An interval, with a bar if the figure is a rate. */
export const interval = (ends, isRate) => (isRate && ends && ends[1] <= 1 ? bar(...ends, span(ends)) : span(ends));

function caption({ n, answered, threshold }) {
  const rows =
    answered < 1 ? `the ${percent(answered)} of ${count(n)} test rows that were answered` : `${count(n)} test rows`;
  return `On ${rows}${threshold === null ? "" : `, at threshold ${threshold}`}`;
}

export function Figures({ settings, run: { evaluation } }) {
  const { value: reply, busy } = evaluation;
  if (!reply && !busy) return null;
  const isRate = Boolean(settings.dataset.classes);
  const { majority, always_positive, always_negative, mean } = reply?.baselines ?? {};
  const constant = [always_positive, always_negative, majority, mean].filter(Boolean);
  const baselines = constant.filter(
    (own, i) => constant.findIndex(({ prediction }) => prediction === own.prediction) === i,
  );
  const rows = figureNames(settings).map((name) => [
    FIGURES[name],
    html`<strong id="figure-${name}">${reply ? figure(reply.metrics[name]) : "…"}</strong>`,
    reply && interval(reply.intervals[name], isRate),
    ...baselines.map((baseline) => figure(baseline[name])),
  ]);
  const always = baselines.map(({ prediction }) => `Always ${isRate ? prediction : "the mean"}`);
  return html`<${Table} id="figures" kind="figures whole" aria-busy=${Boolean(busy)} caption=${reply ? caption(reply) : "Working…"}
    head=${["Figure", "Model", "95% interval", ...always]} rows=${rows} />`;
}

export function PerClass({ of }) {
  const [page, pager] = usePage(of.value?.per_class ?? [], of.value?.per_class.length);
  const rows = page.map((own) => [
    String(own.label),
    count(own.support),
    ...["precision", "recall", "f1"].map(
      (name) => html`${figure(own[name])} <small>${span(own.intervals[name])}</small>`,
    ),
  ]);
  return html`<${Result} of=${of.error ? {} : of}>
    ${() => html`<${Table} id="per-class" kind="figures whole" caption="Each class" head=${["Class", "Rows", "Precision", "Recall", "F1"]} rows=${rows} />${pager}`}
  <//>`;
}

export function Bayes({ settings: { dataset, model }, run }) {
  const estimate = useComputed(dataset, "bayes-error", model, { after: run.base });
  if (estimate.error)
    return html`<p class="note">There is no Bayes estimate. ${inPageWords(estimate.error.message)}</p>`;
  return html`<${Result} id="bayes" of=${estimate} doing="Estimating the Bayes error…">
    ${({ lower, upper, interval: ends }) => html`<p>
      <strong>Bayes error: about ${span([lower, upper])}</strong> (${span(ends)} allowing for chance). This estimates the lowest
      error rate that any classifier could reach on these features.
    </p>`}
  <//>`;
}
