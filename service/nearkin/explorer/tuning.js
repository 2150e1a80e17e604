// Tune: one job gives both the best settings and their chart.

import { AS_SPEC, runJob } from "./api.js";
import { clear, draw } from "./charts.js";
import { $, figure, setOptions, showWarnings, worker } from "./dom.js";
import { NAMES } from "./figures.js";
import { adopt } from "./model.js";
import { dataFields, on, positiveField, state } from "./state.js";

const run = worker($("tuning"));

function showRunning(isRunning) {
  if (document.activeElement === $("cancel")) $("tune").focus();
  $("progress").hidden = $("cancel").hidden = !isRunning;
}

/** End any job, and take away what the last one showed. */
function reset(message = "") {
  run(async () => {});
  showRunning(false);
  clear($("tuning-chart"));
  showWarnings($("tune-warnings"), []);
  $("tuned").textContent = message;
}

async function tune(signal) {
  const fields = { ...dataFields(), ...positiveField(), validation: state.validation };
  fields.objective = $("objective").value;
  // The default grid has the two usual metrics. Any other that was chosen is kept.
  const { metric } = state.settings;
  if (metric !== "euclidean" && metric !== "manhattan") fields.metric = metric;
  const onProgress = (share) => ($("progress").value = share);
  const spec = await runJob("plots/tuning", fields, signal, AS_SPEC, onProgress);
  const { best, score, corrected_score, objective, warnings } = spec.usermeta;
  adopt(best);
  showWarnings($("tune-warnings"), warnings);
  await draw($("tuning-chart"), spec, signal);
  $("tuned").textContent =
    `${NAMES[objective]} was best at k = ${best.k}, with ${figure(score)}. Picking the winner ` +
    `flatters it, so expect about ${figure(corrected_score)} on new rows.`;
}

$("tune").onclick = () => {
  reset("Trying each k, metric, scaling and way to vote…");
  $("progress").value = 0;
  showRunning(true);
  run(async (signal) => {
    try {
      await tune(signal);
    } catch (error) {
      if (!signal.aborted) $("tuned").textContent = "";
      throw error;
    } finally {
      if (!signal.aborted) showRunning(false);
    }
  });
};
$("cancel").onclick = () => reset("Tuning was cancelled.");

on("dataset features", reset);
on("dataset", () => {
  const { classes } = state.dataset;
  const forTwo = classes?.length === 2 ? ["roc_auc", "average_precision", "f1"] : ["macro_f1"];
  const names = classes ? ["accuracy", "balanced_accuracy", ...forTwo, "brier"] : ["rmse", "mae", "r2"];
  setOptions($("objective"), names.map((name) => [name, NAMES[name]]));
});
