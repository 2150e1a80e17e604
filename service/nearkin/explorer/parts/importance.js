// Which columns a learned metric relies on.

import { counted, percent } from "./format.js";
import { html } from "./html.js";
import { bar, Table } from "./table.js";

export function Importance({ shares }) {
  const sorted = Object.entries(shares).sort((a, b) => b[1] - a[1]);
  const rows = sorted.map(([name, share]) => [name, bar(0, share / sorted[0][1], percent(share))]);
  return html`<${Table} id="importance" kind="fitted short" caption="Which columns matter"
    head=${[counted(rows.length, "column"), "Share of the influence"]} rows=${rows} />`;
}
