// How a stored model has done on the outcomes since it was saved, and which columns have drifted.

import { Chart } from "../parts/chart.js";
import { counted, figure, percent, span } from "../parts/format.js";
import { html } from "../parts/html.js";
import { inPageWords } from "../parts/messages.js";
import { Result, Warnings } from "../parts/result.js";
import { bar, Table } from "../parts/table.js";
import { FIGURES } from "../parts/words.js";
import { call, pathOf, runJob } from "../state/api.js";
import { useResult } from "../state/results.js";
import { refresh } from "../state/stored.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { plainFigure } from "./trust.js";

const REFIT_POLL_MS = 5000;
const CHART_MARGINS = 100;
const STATUS = { too_few: "Too early to tell", ok: "As good as expected", degraded: "Worse than expected" };

function Health({ reply: { status, reason, refit_due, n, classes, metrics, expected } }) {
  const { name, say } = plainFigure(classes);
  const sentences = [
    typeof metrics[name] === "number"
      ? `On ${counted(n, "outcome")}, it has been ${say(metrics[name])}.`
      : n === 0 && "No outcome has come in since it was saved.",
    typeof expected?.metrics[name] === "number" && `In its test, it was ${say(expected.metrics[name])}.`,
    expected
      ? n > 0 && status !== "ok" && inPageWords(reason)
      : "It could not be tested beforehand, so there is nothing to hold it to.",
    refit_due && "It is learning again now.",
  ];
  return html`<div id="health" class="health ${status}" role="status">
    <strong>${STATUS[status]}</strong>
    <p>${sentences.filter(Boolean).join(" ")}</p>
  </div>`;
}

function Against({ reply: { n, classes, metrics, intervals, expected, coverage } }) {
  const names = classes
    ? ["accuracy", "balanced_accuracy", "recall", "precision", "roc_auc", "brier"]
    : ["mae", "rmse", "r2"];
  const shown = (value, ends) => html`${value} ${ends && html`<small>${span(ends)}</small>`}`;
  const rows = names
    .filter((name) => typeof metrics[name] === "number")
    .map((name) => [
      FIGURES[name],
      shown(html`<strong>${figure(metrics[name])}</strong>`, intervals[name]),
      shown(figure(expected?.metrics[name]), expected?.intervals[name]),
    ]);
  if (typeof coverage?.reached === "number") {
    const title = `Outcomes within its ${classes ? "likely labels" : "range"}`;
    rows.push([title, html`<strong>${percent(coverage.reached)}</strong>`, percent(coverage.level)]);
  }
  return html`
    <${Table} id="against-expected" kind="figures whole" caption="On ${counted(n, "outcome")}, with 95% intervals"
      head=${["Figure", "Live", "Expected"]} rows=${rows} />
    ${expected && html`<p class="note">The expected figures are from its test. ${expected.validation_reason}</p>`}`;
}

function Drift({ reply: { drift, n } }) {
  if (!drift.length) return n > 0 && html`<p id="drift">No column has clearly drifted.</p>`;
  const rows = drift.map(({ column, shift, missing, expected_missing }) => [
    column,
    bar(0, shift, percent(shift)),
    missing === expected_missing ? percent(missing) : `${percent(missing)}, was ${percent(expected_missing)}`,
  ]);
  return html`
    <${Table} id="drift" kind="figures short" caption="${counted(rows.length, "column")} drifted" head=${["Column", "Shift", "Empty"]} rows=${rows} />
    <p class="note">The shift is the share of the recent cells that would have to change to look like those that it learned from.</p>`;
}

export function Live({ model, dataset }) {
  // Queries change the drift without any new version, so each look asks anew.
  const [look, setLook] = useState(Date.now);
  function lookAgain() {
    setLook(Date.now());
    refresh();
  }
  const key = [model.name, model.version, dataset.version, look];
  const report = useResult(["performance", key], (context) =>
    runJob("GET", `${pathOf("models", model.name)}/performance`, context),
  );
  const json = { model: model.name, figure: plainFigure(model.classes).name };
  const plot = useResult(report.value?.periods.length > 1 && ["periods", key], async ({ signal }) => {
    const spec = await call("POST", "plots/performance", { json, query: { format: "vega-lite" }, signal });
    spec.params[0].value.notes.shift(); // The first note repeats the status, as a code.
    // A chart that is shrunk to fit a phone has texts too small to read.
    return { ...spec, width: Math.min(spec.width, innerWidth - CHART_MARGINS) };
  });
  useEffect(() => {
    if (!report.value?.refit_due) return;
    const timer = setTimeout(lookAgain, REFIT_POLL_MS);
    return () => clearTimeout(timer);
  }, [report.value]);
  const show = (reply) => html`
    <${Health} reply=${reply} />
    <div class="halves">
      <div>${reply.n > 0 && html`<${Against} reply=${reply} />`}<${Drift} reply=${reply} /></div>
      ${reply.periods.length > 1 && html`<${Chart} id="performance-chart" of=${plot} />`}
    </div>
    <${Warnings} of=${reply.warnings} />
    <button type="button" id="look-again" class="quiet" onClick=${lookAgain}>Check again</button>`;
  return html`<${Result} of=${report} doing="Checking it against the outcomes…">${show}<//>`;
}
