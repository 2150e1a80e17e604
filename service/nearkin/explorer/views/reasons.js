// Why the learned metric gave an answer: the effects of the row's cells, and the most comparable stored rows.

import { asText, figure, percent, signed } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Table } from "../parts/table.js";
import { cell } from "./stored-rows.js";

const MOST_COMPARABLES = 5;
const MOST_COMPARED_COLUMNS = 3;
const LEAST_TOLD_SHARE = 0.01;

/** How to write an answer and a change to it: as a class's chance, or in the target's units. */
export function unitsOf({ target }, label) {
  if (label === undefined || label === null) return { name: target, level: figure, change: signed };
  const change = (share) => `${signed(100 * share, (size) => size.toFixed(1))} points`;
  return { name: `the chance of ${label}`, level: percent, change };
}

/** The number that a reply gives for the class `label`, or else its prediction. */
export const answerOf = ({ classes, predictions, probabilities }, label) =>
  classes ? probabilities[0][classes.indexOf(label)] : predictions[0];

function signedBar(share, text) {
  const style = { marginLeft: `${50 * (1 + Math.min(0, share))}%`, width: `${50 * Math.abs(share)}%` };
  return html`<span class="signed ${share < 0 ? "lowers" : "raises"}">
    <span aria-hidden="true"><i style=${style} /></span><b>${text}</b>
  </span>`;
}

function Effects({ reasons: { base, effects, other }, units, answer }) {
  const largest = Math.max(...effects.map(({ effect }) => Math.abs(effect)), Math.abs(other)) || 1;
  const drawn = (effect) => signedBar(effect / largest, units.change(effect));
  const total = (value) => html`<strong class="total">${units.level(value)}</strong>`;
  const shown = (value) => html`<span class="clipped">${value === null ? "missing" : asText(value)}</span>`;
  const rows = [
    ["An average row", total(base)],
    ...effects.map(({ column, value, effect }) => [html`${column} <small>${shown(value)}</small>`, drawn(effect)]),
    [effects.length ? "Everything else" : "The comparable rows", drawn(other)],
    [html`<strong>This row</strong>`, total(answer)],
  ];
  return html`<div>
    <${Table} id="reasons" kind="fitted whole" caption="What raises and lowers ${units.name}" head=${["Cell", "Effect"]} rows=${rows} />
    <p class="note">The effects show how the model reasons, and not what causes what.</p>
  </div>`;
}

function Comparables({ dataset, reply, reasons, units }) {
  const nearest = reply.neighbors[0].slice(0, MOST_COMPARABLES);
  if (!nearest.length) return null;
  const names = reasons.effects.slice(0, MOST_COMPARED_COLUMNS).map(({ column }) => column);
  const place = reply.classes?.indexOf(reasons.label);
  const rows = nearest.map(({ row, id, target, adjusted, values }) => [
    String(id ?? row),
    reply.classes ? String(target) : asText(target),
    html`<strong>${units.level(reply.classes ? adjusted[place] : adjusted)}</strong>`,
    ...names.map((name) => cell(values[name])),
  ]);
  const share = 1 - reply.score_weight[0];
  const part =
    share < LEAST_TOLD_SHARE
      ? "They are for comparison: the answer is almost wholly the model's own estimate."
      : `Such rows make up ${percent(share)} of the answer, and the model's own estimate the rest.`;
  return html`<div>
    <${Table} id="comparables" kind="wide figures whole" caption="Comparable rows" rows=${rows}
      head=${[dataset.id ?? "Row", dataset.target, "Adjusted", ...names]} />
    <p class="note">
      “Adjusted” is what each suggests for ${units.name}, allowing for how it differs from your row. ${part}
    </p>
  </div>`;
}

export function Reasons({ dataset, reply }) {
  const [reasons] = reply.reasons;
  const units = unitsOf(dataset, reasons.label);
  return html`<div class="halves">
    <${Effects} reasons=${reasons} units=${units} answer=${answerOf(reply, reasons.label)} />
    <${Comparables} dataset=${dataset} reply=${reply} reasons=${reasons} units=${units} />
  </div>`;
}
