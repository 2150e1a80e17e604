// The model's predictions over two features.

import { Chart } from "../parts/chart.js";
import { Fold, keepAs, Select } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { useComputed } from "../state/computed.js";
import { DRAG_MS } from "../state/run.js";
import { oneOf } from "../state/settings.js";

function Plane({ settings: { at, dataset, model }, run: { base, rule }, names }) {
  const across = oneOf(at.across, names, names[0]);
  const others = names.filter((name) => name !== across);
  const up = oneOf(at.up, others, others[0]);
  const fields = model && { ...model, ...rule.value, features: [across, up] };
  const plot = useComputed(dataset, "plots/regions", fields, { after: base.busy ? base : rule, delay: DRAG_MS });
  return html`
    <div class="fields">
      <${Select} label="Across" value=${across} options=${names} onPick=${keepAs("across")} />
      <${Select} label="Up" value=${up} options=${others} onPick=${keepAs("up")} />
    </div>
    <${Chart} id="regions-chart" of=${plot} />
    <p class="note">This model is fitted on these two features alone.</p>`;
}

export function Regions({ settings, run }) {
  const importance = run.base.value?.importance;
  const names = settings.features.filter(({ type }) => type === "number").map(({ name }) => name);
  if (importance) names.sort((a, b) => importance[b] - importance[a]);
  if (names.length < 2) return null;
  return html`<${Fold} at=${settings.at} entry="regions" title="See the predictions over two features">
    <${Plane} settings=${settings} run=${run} names=${names} />
  <//>`;
}
