// Step 2: the model's settings.

import { $ } from "./dom.js";
import { announce, on, state } from "./state.js";

// Above this many rows, testing each against all others is too slow to explore with.
const MOST_ROWS_LEFT_OUT = 50_000;

function showExponent() {
  $("p-field").hidden = $("p").disabled = $("metric").value !== "minkowski";
}

function read() {
  const type = $("metric").value;
  state.validation = $("validation").value;
  state.settings = {
    k: $("k").valueAsNumber,
    metric: type === "minkowski" ? { type, p: $("p").valueAsNumber } : type,
    scaling: $("scaling").value,
    weighting: $("weighting").value,
  };
}

function write({ k, metric, scaling, weighting }) {
  $("k").value = k;
  $("metric").value = metric.type ?? metric;
  $("scaling").value = scaling;
  $("weighting").value = weighting;
  showExponent();
  read();
}

export function adopt(settings) {
  write(settings);
  announce("model");
}

on("dataset", () => {
  const { n_rows } = state.dataset;
  const has = (type) => state.features.some((column) => column.type === type);
  $("validation").value = n_rows > MOST_ROWS_LEFT_OUT ? "holdout" : "leave_one_out";
  write({
    k: Math.max(1, Math.min(n_rows > 200 ? 15 : 5, n_rows - 1)),
    metric: has("text") ? "cosine" : "euclidean",
    scaling: has("number") ? "standard" : "none",
    weighting: "uniform",
  });
});

$("settings").onsubmit = (event) => event.preventDefault();
$("settings").onchange = () => {
  showExponent();
  if (!$("settings").reportValidity()) return;
  read();
  announce("model");
};
