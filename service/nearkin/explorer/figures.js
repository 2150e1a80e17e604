// The tables of an /evaluate reply.

import { $, bar, count, el, figure, showWarnings, span, table } from "./dom.js";

export const NAMES = {
  recall: "Recall (TPR)",
  fpr: "False-positive rate",
  precision: "Precision",
  npv: "Negative predictive value",
  f1: "F1",
  accuracy: "Accuracy",
  error_rate: "Error rate",
  balanced_accuracy: "Balanced accuracy",
  macro_f1: "Macro F1",
  roc_auc: "ROC AUC",
  average_precision: "Average precision",
  brier: "Brier score",
  rmse: "RMSE",
  mae: "MAE",
  r2: "R²",
};

const OVERALL = ["accuracy", "error_rate", "balanced_accuracy"];
const BINARY = ["recall", "fpr", "precision", "npv", "f1", ...OVERALL, "roc_auc", "average_precision"];
const MOST_CLASSES = 200;

export function showFigures(reply) {
  const { task, n, positive_label, threshold, metrics, intervals, baselines } = reply;
  const isRate = task === "classification";
  const hasPositive = positive_label !== null;
  const names = hasPositive ? BINARY : isRate ? [...OVERALL, "macro_f1", "brier"] : ["rmse", "mae", "r2"];
  const { majority, always_positive, always_negative, mean } = baselines;
  const trivial = (hasPositive ? [always_positive, always_negative] : [majority ?? mean]).filter(Boolean);
  if (hasPositive && !trivial.some((own) => own.prediction === majority.prediction)) trivial.push(majority);
  const rows = names.map((name) => [
    NAMES[name],
    el("strong", { id: `figure-${name}` }, figure(metrics[name])),
    isRate && intervals[name] ? bar(...intervals[name], span(intervals[name])) : span(intervals[name]),
    ...trivial.map((baseline) => figure(baseline[name])),
  ]);
  const always = trivial.map(({ prediction }) => `Always ${isRate ? prediction : "the mean"}`);
  const caption = `On ${count(n)} test rows${hasPositive ? `, at threshold ${threshold}` : ""}`;
  $("figures").replaceChildren(table(caption, ["Figure", "Model", "95% interval", ...always], rows));
  $("per-class").replaceChildren(...(reply.classes?.length > 2 ? [classTable(reply.per_class)] : []));
  showWarnings($("evaluation-warnings"), reply.warnings);
}

function classTable(perClass) {
  const rows = perClass.slice(0, MOST_CLASSES).map((own) => [
    String(own.label),
    count(own.support),
    ...["precision", "recall", "f1"].map((name) => `${figure(own[name])} (${span(own.intervals[name])})`),
  ]);
  const caption = rows.length < perClass.length ? `The first ${MOST_CLASSES} classes` : "Each class";
  return table(caption, ["Class", "Rows", "Precision", "Recall", "F1"], rows);
}

export function showBayes({ lower, upper, interval }) {
  $("bayes").replaceChildren(
    el("strong", {}, `Bayes error: about ${span([lower, upper])}`),
    ` (${span(interval)} allowing for chance). This estimates the lowest error rate that any ` +
      "classifier could reach on these features.",
  );
}
