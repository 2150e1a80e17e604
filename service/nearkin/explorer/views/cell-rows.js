// The test rows behind one cell of the confusion matrix.

import { counted, figure } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Result } from "../parts/result.js";
import { go, unpack } from "../state/address.js";
import { useComputed } from "../state/computed.js";
import { useLayoutEffect, useRef } from "../vendor/hooks.js";
import { Correct } from "./corrections.js";
import { StoredRows } from "./stored-rows.js";

export function CellRows({ settings, run }) {
  const { at, dataset } = settings;
  const [actual, predicted] = unpack(at.cell, []);
  const isChosen = dataset.classes.includes(actual) && dataset.classes.includes(predicted);
  const fields = isChosen && { ...run.decided, cell: { actual, predicted } };
  const listed = useComputed(dataset, "evaluate", fields, { after: run.evaluation });
  const panel = useRef();
  const opened = useRef(at.cell);
  // Below a large matrix, the rows of a picked cell would be off the screen.
  useLayoutEffect(() => {
    if (at.cell !== opened.current && listed.value) panel.current.scrollIntoView({ block: "nearest" });
    if (listed.value || !isChosen) opened.current = at.cell;
  }, [at.cell, listed.value]);
  if (!isChosen) return null;
  function table({ rows, classes }) {
    const share = ({ probabilities }) => probabilities?.[classes.indexOf(predicted)];
    const caption = `${counted(rows.length, "row")} whose ${dataset.target} is ${actual} and whose prediction is ${predicted}`;
    if (!rows.length) return html`<p class="caption">${caption}</p>`;
    return html`<${StoredRows} settings=${settings} caption=${caption} items=${rows.toSorted((a, b) => share(b) - share(a))}
      head=${[dataset.target, `Vote for ${predicted}`]} lead=${(row) => [html`<${Correct} settings=${settings} item=${row} />`, figure(share(row))]} />`;
  }
  return html`<div id="cell-rows" class="panel" ref=${panel}>
    <button type="button" class="quiet close" onClick=${() => go({ cell: undefined })}>Close</button>
    <${Result} of=${listed}>${table}<//>
  </div>`;
}
