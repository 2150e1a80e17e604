// Moving the threshold. The charts follow at once, from the counts that /curves gave for every
// threshold. The figures follow from /evaluate, which is asked one request at a time.

import { compute } from "./api.js";
import { update } from "./charts.js";
import { $, rounded } from "./dom.js";
import { showFigures } from "./figures.js";
import { announce, state } from "./state.js";

export const MAX_POINTS = 20_000;

const alert = $("evaluation").querySelector(".error");
// The model being shown: { fields, curve, isWhole, shown: the threshold of the figures, signal }.
let current = null;

/** Make the threshold move the charts of `fields`, until `signal` aborts. */
export function follow(fields, { n, curves }, { threshold }, signal) {
  current = { fields, curve: curves[0], isWhole: n < MAX_POINTS, shown: threshold, signal };
  $("figures").ariaBusy = "false";
  move(state.threshold);
}

export function setThreshold(threshold) {
  state.threshold = threshold;
  $("slider").value = threshold;
  if ($("threshold").valueAsNumber !== threshold) $("threshold").value = threshold;
}

function move(threshold) {
  setThreshold(threshold);
  if (!current || current.signal.aborted) return;
  const { thresholds, counts, roc, pr } = current.curve;
  const at = Math.max(0, thresholds.findLastIndex((own) => own >= threshold));
  showPoints(threshold, roc.fpr[at], roc.tpr[at], pr.precision[at]);
  // A thinned curve may lack this threshold's counts, and no curve has the counts between other classes.
  if (current.isWhole && state.dataset.classes.length === 2) {
    const [tp, fp, tn, fn] = ["tp", "fp", "tn", "fn"].map((name) => counts[name][at]);
    const isFirst = state.dataset.classes[0] === state.positive;
    showMatrix(isFirst ? [[tp, fn], [fp, tn]] : [[tn, fp], [fn, tp]]);
  }
  if (!current.isAsking) catchUp(current);
}

async function catchUp(model) {
  model.isAsking = true;
  try {
    while (model.shown !== state.threshold) {
      $("figures").ariaBusy = "true";
      const reply = await compute("evaluate", { ...model.fields, threshold: state.threshold }, model.signal);
      const { threshold, metrics, confusion } = reply;
      model.shown = threshold;
      alert.textContent = "";
      showFigures(reply);
      if (threshold === state.threshold) showPoints(threshold, metrics.fpr, metrics.tpr, metrics.precision);
      if (threshold === state.threshold && confusion.matrix) showMatrix(confusion.matrix);
    }
    $("figures").ariaBusy = "false";
  } catch (error) {
    if (!model.signal.aborted) alert.textContent = error.message;
  } finally {
    model.isAsking = false;
  }
}

function showPoints(threshold, fpr, tpr, precision) {
  const rule = `score ≥ ${rounded(threshold)}`;
  const point = (x, y) => () => (x === null || y === null ? [] : [{ x, y, rule }]);
  update($("roc-chart"), "point", point(fpr, tpr));
  update($("pr-chart"), "point", point(tpr, precision));
}

function showMatrix(matrix) {
  update($("confusion-chart"), "cells", (cells) =>
    cells.map(({ actual, predicted, support }) => ({ actual, predicted, support, count: matrix[actual][predicted] })),
  );
}

async function pick(goal) {
  if (!current || current.signal.aborted) return;
  const { fields: { threshold: _, ...fields }, signal } = current;
  try {
    move((await compute("thresholds", { ...fields, goal }, signal)).threshold);
    announce("decision");
  } catch (error) {
    if (!signal.aborted) alert.textContent = error.message;
  }
}

for (const input of [$("slider"), $("threshold")]) {
  input.oninput = () => input.validity.valid && move(input.valueAsNumber);
  input.onchange = () => {
    setThreshold(state.threshold);
    announce("decision");
  };
}
for (const button of document.querySelectorAll("[data-goal]")) {
  button.onclick = () => pick(button.dataset.goal);
}
