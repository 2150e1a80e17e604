// Step 3: the charts and figures of the model in use.

import { compute, plot } from "./api.js";
import { clear, draw } from "./charts.js";
import { $, setOptions, worker } from "./dom.js";
import { showBayes, showFigures } from "./figures.js";
import { announce, decisionFields, modelFields, on, positiveField, state } from "./state.js";
import { MAX_POINTS, follow, setThreshold } from "./threshold.js";

const CLASS_CHARTS = ["confusion", "roc", "pr", "calibration"];
const run = worker($("evaluation"));

function refresh() {
  for (const control of document.querySelectorAll(".cut")) control.hidden = state.positive === null;
  run(async (signal) => {
    try {
      await evaluate(signal);
    } catch (error) {
      if (!signal.aborted) $("results").hidden = true;
      throw error;
    }
  });
}

async function evaluate(signal) {
  const tested = { ...modelFields(), validation: state.validation };
  const fields = { ...tested, ...decisionFields() };
  const kinds = state.dataset.classes ? CLASS_CHARTS : ["predicted"];
  // This one goes first and alone: the others then find its search in the server's cache.
  const reply = await compute("evaluate", fields, signal);
  const forCurves = { ...tested, ...positiveField(), max_points: MAX_POINTS };
  const [traced, ...specs] = await Promise.all([
    state.positive !== null && compute("curves", forCurves, signal),
    ...kinds.map((kind) => plot(kind, fields, signal)),
  ]);
  await Promise.all(kinds.map((kind, i) => draw($(`${kind}-chart`), specs[i], signal)));
  for (const kind of [...CLASS_CHARTS, "predicted"]) if (!kinds.includes(kind)) clear($(`${kind}-chart`));
  showFigures(reply);
  $("results").hidden = false;
  if (traced) follow(fields, traced, reply, signal);
  $("bayes").textContent = state.dataset.classes ? "Estimating the Bayes error…" : "";
  if (state.dataset.classes) estimateBayes(signal);
}

async function estimateBayes(signal) {
  try {
    showBayes(await compute("bayes-error", modelFields(), signal));
  } catch (error) {
    if (!signal.aborted) $("bayes").textContent = `No Bayes estimate. ${error.message}`;
  }
}

/** Of two classes, 1 or true is positive as in the API, and otherwise the rarer one. */
function usualPositive({ classes, class_counts }) {
  if (classes.length !== 2) return "";
  const isCoded = classes[1] === true || classes[1] === 1;
  return isCoded || class_counts[1] <= class_counts[0] ? 1 : 0;
}

function readPositive() {
  const place = $("positive").value;
  state.positive = place === "" ? null : state.dataset.classes[place];
  setThreshold(0.5);
}

on("dataset", () => {
  const { classes } = state.dataset;
  const choices = (classes ?? []).map((label, i) => [i, String(label)]);
  if (classes?.length !== 2) choices.unshift(["", "None: the likeliest class wins"]);
  setOptions($("positive"), choices, classes ? usualPositive(state.dataset) : "");
  $("decision").hidden = !(classes?.length > 1);
  $("results").hidden = true;
  readPositive();
});
on("dataset features model", refresh);

$("positive").onchange = () => {
  readPositive();
  refresh();
  announce("decision");
};
