// What the figures come to, how they were tested, and any column that gives the answer away.

import { figure, percent } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Result } from "../parts/result.js";
import { go, pack } from "../state/address.js";

/** The figure that is easiest to grasp, with the words for it. */
export const plainFigure = (isClasses) =>
  isClasses
    ? { name: "accuracy", say: (value) => `right for ${percent(value)} of the rows` }
    : { name: "mae", say: (value) => `off by ${figure(value)} on average` };

function Verdict({ dataset, reply: { metrics, baselines, answered } }) {
  const { name, say } = plainFigure(dataset.classes);
  const constant = baselines.majority ?? baselines.mean;
  if (typeof metrics[name] !== "number" || !constant) return null;
  const isAhead = dataset.classes ? metrics[name] > constant[name] : metrics[name] < constant[name];
  const guess = dataset.classes ? `“${constant.prediction}”` : "the mean";
  return html`<p id="verdict" class="lead">
    Predicting ${dataset.target}, the model is <strong>${say(metrics[name])}</strong>${answered < 1 && " that it answers"}.
    ${" "}Always guessing ${guess} is ${say(constant[name])}${isAhead ? "" : ", so by this measure the model is no better"}.
  </p>`;
}

function Leaks({ settings: { dataset, off, features }, leaks }) {
  const { name, say } = plainFigure(dataset.classes);
  const columns = leaks.map(({ column }) => column);
  const it = columns.length > 1 ? "them" : "it";
  const without = leaks[0].without[name];
  const gives = ({ column, is_empty }) =>
    html`${is_empty ? "Whether " : ""}<strong>${column}</strong>${is_empty ? " is empty" : ""} gives the answer away.${" "}`;
  return html`<div id="leaks" class="caution" role="status">
    <p>
      ${leaks.map(gives)}If you know ${it} only after the outcome, these figures are too good to be true.
      ${typeof without === "number" && ` Without ${it}, the model is ${say(without)}.`}
    </p>
    ${
      features.length > columns.length &&
      html`<button type="button" onClick=${() => go({ off: pack([...off, ...columns]) })}>Leave out ${columns.join(", ")}</button>`
    }
  </div>`;
}

export function Trust({ settings, run: { base, evaluation } }) {
  if (!base.value) return null;
  const { validation_reason, leaks } = base.value;
  return html`
    <${Result} id="summary" of=${evaluation.error ? {} : evaluation}>${(reply) => html`<${Verdict} dataset=${settings.dataset} reply=${reply} />`}<//>
    <p id="tested"><strong>How it was tested.</strong> ${validation_reason}</p>
    ${leaks.length > 0 && html`<${Leaks} settings=${settings} leaks=${leaks} />`}`;
}
