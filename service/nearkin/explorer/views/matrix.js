// The confusion matrix, as a table whose cells open the rows behind them.

import { count } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Table } from "../parts/table.js";
import { go, pack } from "../state/address.js";

const MOST_DRAWN = 40;
const MOST_MISTAKES = 10;
const FEW = 5;

/** With two classes the matrix follows the threshold at once. Others wait for the evaluation. */
function matrixOf({ dataset: { classes }, positive }, { counts, evaluation }) {
  if (classes.length !== 2 || !counts) return evaluation.value?.confusion.matrix;
  const { tp, fp, tn, fn } = counts;
  return classes[0] === positive
    ? [
        [tp, fn],
        [fp, tn],
      ]
    : [
        [tn, fp],
        [fn, tp],
      ];
}

function mistakesOf(matrix) {
  const found = [];
  for (const [i, row] of matrix.entries()) {
    for (const [j, n] of row.entries()) if (n > 0 && i !== j) found.push({ i, j, n });
  }
  return found.sort((a, b) => b.n - a.n);
}

function CellButton({ at, actual, predicted, n, ...rest }) {
  const cell = pack([actual, predicted]);
  return html`<button type="button" ...${rest} aria-pressed=${at.cell === cell} disabled=${!n}
    aria-label="${n ?? "…"} ${actual} predicted as ${predicted}" onClick=${() => go({ cell: at.cell === cell ? undefined : cell })}>
    ${n === undefined ? "…" : count(n)}
  </button>`;
}

function Grid({ at, classes, matrix, worst }) {
  const hasLongLabels = classes.some((label) => String(label).length > 3);
  function line(actual, i) {
    const support = matrix?.[i].reduce((sum, n) => sum + n, 0);
    const cells = classes.map((predicted, j) => {
      const n = matrix?.[i][j];
      // Among many classes each mistake is a small share, so mistakes have a scale of their own.
      const share = !n ? 0 : i === j || classes.length <= FEW ? n / support : n / worst;
      const kind = !n ? "zero" : i === j ? (share > 0.6 ? "right deep" : "right") : "wrong";
      return html`<td><${CellButton} ...${{ at, actual, predicted, n }} class=${kind} style=${{ "--share": share }} /></td>`;
    });
    return html`<tr><th scope="row" title=${String(actual)}>${String(actual)}</th>${cells}</tr>`;
  }
  return html`<div class="scroll" tabindex="0" role="group" aria-label="Confusion matrix">
    <table class="matrix ${classes.length <= FEW ? "few" : ""} ${hasLongLabels ? "long-labels" : ""}" style=${{ "--side": classes.length }}>
      <thead><tr><td />${classes.map((label) => html`<th scope="col" title=${String(label)}><span>${String(label)}</span></th>`)}</tr></thead>
      <tbody>${classes.map(line)}</tbody>
    </table>
  </div>`;
}

export function Matrix({ settings, run }) {
  const {
    at,
    dataset: { classes },
  } = settings;
  const matrix = matrixOf(settings, run);
  const mistakes = mistakesOf(matrix ?? []);
  const commonest = mistakes
    .slice(0, MOST_MISTAKES)
    .map(({ i, j, n }) => [
      String(classes[i]),
      String(classes[j]),
      html`<${CellButton} at=${at} actual=${classes[i]} predicted=${classes[j]} n=${n} />`,
    ]);
  const grid = html`
    <p class="note">Rows are actual classes, and columns are predicted ones. Mistakes are orange. Pick a cell to see its rows.</p>
    <${Grid} at=${at} classes=${classes} matrix=${matrix} worst=${mistakes[0]?.n} />`;
  return html`<div id="confusion">
    <div>
      <p class="caption">Confusion matrix</p>
      ${classes.length <= MOST_DRAWN ? grid : html`<p class="note">${count(classes.length)} classes are too many to draw.</p>`}
    </div>
    ${
      classes.length > FEW &&
      commonest.length > 0 &&
      html`<${Table} id="commonest" kind="fitted whole" caption="The commonest mistakes"
      head=${["Actual", "Predicted", "Rows"]} rows=${commonest} />`
    }
  </div>`;
}
