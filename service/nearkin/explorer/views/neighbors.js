// The neighbors of a row, with all their cells and the parts of their distances.

import { count, counted, figure, percent } from "../parts/format.js";
import { html } from "../parts/html.js";
import { bar, Table, usePage } from "../parts/table.js";
import { go } from "../state/address.js";
import { cell, isLong, layoutOf, shownColumns } from "./stored-rows.js";

const LEAST_SHOWN_SHARE = 0.001;

/** Each column's part of a neighbor's distance, smallest first. */
const partsOf = ({ contributions }) => Object.entries(contributions).sort((a, b) => a[1] - b[1]);

function differsMostIn(neighbor) {
  const [name, part] = partsOf(neighbor).at(-1);
  return part > 0 ? name : "nothing";
}

const wordsOf = (text) => text.split(/([\p{L}\p{N}]{2,})/u);

/** A text, with the words marked that `other` has too. */
function marked(text, other) {
  if (typeof text !== "string" || typeof other !== "string") return cell(text);
  const shared = new Set(wordsOf(other.toLowerCase()));
  return wordsOf(text).map((part, i) => (i % 2 && shared.has(part.toLowerCase()) ? html`<mark>${part}</mark>` : part));
}

/** The columns come in the order of how far their part falls below their usual one, their `importance`. */
function Why({ neighbor, row, importance, texts }) {
  const { distance, values, score_contribution: score } = neighbor;
  const share = (part) =>
    part === null ? "–" : distance > 0 ? bar(0, Math.min(1, part / distance), percent(part / distance)) : "none";
  const excess = ([name, part]) => part - (importance?.[name] ?? 0) * distance;
  const parts = partsOf(neighbor).sort((a, b) => excess(a) - excess(b));
  const show = (name, own, other) => (texts.includes(name) ? marked(own[name], other[name]) : cell(own[name]));
  const rows = parts.map(([name, part]) => [name, show(name, row, values), show(name, values, row), share(part)]);
  const hasScore = typeof score === "number";
  if (hasScore) rows.push([html`<em>The learned score</em>`, "", "", share(score)]);
  const notes = [
    `The distance is ${figure(distance)}.`,
    parts.length > 1 &&
      `The columns at the top ${importance ? "matter to the model, and yet add little" : "add least"} to it.`,
    texts.length > 0 && "Words that both rows have are marked.",
    hasScore && "The learned score is the metric's own estimate of the target.",
    hasScore && "A stored row's score was made without that row, so even an equal row is a little way off.",
  ];
  const hasLongText = parts.some(([name]) => isLong(values[name]));
  return html`<div id="why" class="panel">
    <${Table} kind=${hasLongText ? "fitted cards" : "fitted"} caption="What makes row ${neighbor.row} near" rows=${rows}
      head=${["Column", "Your row", `Row ${neighbor.row}`, "Part of the distance"]} />
    <p class="note">${notes.filter(Boolean).join(" ")}</p>
  </div>`;
}

export function Neighbors({ settings, row, reply, importance }) {
  const { at, dataset } = settings;
  const [neighbors] = reply.neighbors;
  const [page, pager] = usePage(neighbors, [row, neighbors.length]);
  if (!neighbors.length) return html`<p>No stored row can be a neighbor of this one.</p>`;
  const chosen = neighbors.find((own) => String(own.row) === at.why) ?? neighbors[0];
  const names = shownColumns(settings);
  const votes = dataset.task !== "none";
  const texts = settings.features.filter(({ type }) => type === "text").map(({ name }) => name);
  const hasSeveral = partsOf(chosen).length > 1;
  // A distance over one column has nothing to split, but a text still has its shared words.
  const hasParts = hasSeveral || texts.length > 0 || typeof chosen.score_contribution === "number";
  const rows = page.map((own) => [
    !hasParts
      ? String(own.row)
      : html`<button type="button" aria-pressed=${own === chosen} aria-label="Explain row ${own.row}" onClick=${() => go({ why: own.row })}>${own.row}</button>`,
    ...(votes ? [String(own.target), figure(own.weight)] : []),
    figure(own.distance),
    ...(hasSeveral ? [differsMostIn(own)] : []),
    ...names.map((name) => cell(own.values[name])),
  ]);
  const [tied] = reply.unlisted_weight;
  return html`
    <${Table} id="neighbors" kind=${layoutOf(settings)} rows=${rows}
      caption="${counted(neighbors.length, "neighbor")}, with all ${count(dataset.columns.length)} columns.${hasParts ? " Pick a row to see what makes it near." : ""}"
      head=${["Row", ...(votes ? [dataset.target, "Vote"] : []), "Distance", ...(hasSeveral ? ["Differs most in"] : []), ...names]} />
    ${pager}
    ${votes && tied >= LEAST_SHOWN_SHARE && html`<p class="note">Further tied rows have ${percent(tied)} of the vote.</p>`}
    ${hasParts && html`<${Why} neighbor=${chosen} row=${row} importance=${importance} texts=${texts} />`}`;
}
