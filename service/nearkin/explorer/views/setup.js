// The model's settings.

import { Fold, keepAs, NumberField, Select } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { Importance } from "../parts/importance.js";
import { Problem, Result } from "../parts/result.js";
import { TestMethod } from "../parts/test-method.js";
import { LABELS } from "../parts/words.js";
import { go } from "../state/address.js";
import { LIMITS, only, SCALINGS, VOTING, WEIGHTINGS } from "../state/settings.js";
import { Aiming } from "./aiming.js";
import { Regions } from "./regions.js";
import { Tuning } from "./tuning.js";

const MOST_ROWS_LEARNED_QUICKLY = 5000;

function Voting({ settings: { at, dataset, voting, test }, chosen }) {
  const { metric, isLearned } = voting;
  const auto = (name) => (chosen && voting[name] === undefined ? `auto: ${chosen[name]}` : "auto");
  // Changing one field leaves the others as they are on show, also if the server had chosen them.
  const set = (name) => (text) =>
    go({ ...(voting.isOpen && !isLearned && name !== "metric" && only(voting, VOTING)), [name]: text || undefined });
  return html`<div class="fields">
    <${Select} id="metric" label=${LABELS.metric} value=${metric} options=${voting.metrics} onPick=${set("metric")} />
    ${metric === "minkowski" && html`<${NumberField} id="p" label="Exponent (p)" value=${voting.p} onCommit=${keepAs("p")} />`}
    <${NumberField} id="k" label=${LABELS.k} value=${at.k || String(voting.k ?? "")} placeholder=${auto("k")} onCommit=${set("k")} />
    ${!isLearned && html`<${Select} id="scaling" label=${LABELS.scaling} value=${voting.scaling} options=${SCALINGS} onPick=${set("scaling")} />`}
    ${
      dataset.task !== "none" &&
      html`
      <${Select} id="weighting" label=${LABELS.weighting} value=${voting.weighting} onPick=${set("weighting")}
        options=${isLearned ? [["", auto("weighting")], ...WEIGHTINGS] : WEIGHTINGS} />
      <${TestMethod} at=${at} dataset=${dataset} test=${test} />`
    }
  </div>`;
}

function Abstaining({ settings: { at, dataset, abstain } }) {
  const names = LIMITS.filter((name) => dataset.classes || name !== "min_probability");
  const field = (name) =>
    html`<${NumberField} id=${name} label=${LABELS[name]} placeholder="off" value=${at[name]} onCommit=${keepAs(name)} />`;
  return html`<${Fold} at=${at} entry="abstain" title="Abstain on far or uncertain rows${abstain ? " (on)" : ""}"
    isOpen=${Boolean(at.abstain ?? abstain)}>
    <div class="fields">${names.map(field)}</div>
    <p class="note">
      A row beyond any limit gets no prediction. A farthest share of 0.05 refuses about the 5% of rows that lie
      farthest from any stored row.
    </p>
  <//>`;
}

function Inherited({ more }) {
  const special = { metric: "Metric details", features: "Order of the columns", refit: "No refits" };
  const names = Object.keys(more).map((name) => special[name] ?? LABELS[name] ?? name);
  return html`<p class="notice" id="inherited">
    Also in force, from the stored model: ${names.join(", ")}.
    <button type="button" class="quiet" onClick=${() => go({ more: undefined })}>Drop these</button>
  </p>`;
}

export function Setup({ settings, run }) {
  const { at, dataset, more, voting, problem, test } = settings;
  const hint =
    dataset.n_rows > MOST_ROWS_LEARNED_QUICKLY ? " This can take minutes. Other metrics need no learning." : "";
  const learned = html`<${Result} of=${run.base.error ? {} : run.base} doing="Learning which columns matter…${hint}">
    ${({ importance }) => html`<${Importance} shares=${importance} />`}
  <//>`;
  const plain = html`<p class="note">This metric does not look at the target. The learned metric does, and shows which columns matter.</p>`;
  const controls = html`<${Voting} settings=${settings} chosen=${run.base.value?.spec} />`;
  const notes = html`
    <${Problem} text=${problem ?? test.problem} />
    ${Object.keys(more).length > 0 && html`<${Inherited} more=${more} />`}`;
  if (dataset.task === "none") return html`${controls}${notes}<${Aiming} settings=${settings} />`;
  const isTouched = [...VOTING, ...LIMITS, "test", "group", "tuned"].some((name) => at[name]);
  return html`
    <${Aiming} settings=${settings} />
    ${!isTouched && html`<p>There is nothing that you need to set. The model finds out by itself what counts.</p>`}
    <${Fold} at=${at} entry="settings" title="Change how it works and how it is tested" isOpen=${Boolean(at.settings ?? isTouched)}>
      ${controls}
      <div class="halves"><div><${Abstaining} settings=${settings} /></div><${Tuning} settings=${settings} run=${run} /></div>
    <//>
    ${notes}
    <div class="halves"><div>${voting.isLearned ? learned : plain}</div><${Regions} settings=${settings} run=${run} /></div>`;
}
