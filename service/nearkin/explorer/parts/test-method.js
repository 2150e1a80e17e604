// The controls that say which rows a model is tested on.

import { Field, keepAs, Select } from "./controls.js";
import { html } from "./html.js";
import { LABELS } from "./words.js";

const METHODS = {
  auto: "how it will be used",
  leave_one_out: "leave-one-out",
  kfold: "five folds",
  holdout: "a held-out quarter",
  time: "later rows, in time",
};

export function TestMethod({ at, dataset, test }) {
  const names = dataset.columns.filter(({ type }) => type !== "target" && type !== "vector").map(({ name }) => name);
  const byTime = html`
    <${Select} id="time" label="Time column" value=${test.time} options=${[["", "Choose…"], ...names]} onPick=${keepAs("time")} />
    <${Field} id="from" class="number" label=${LABELS.from} placeholder="five periods" value=${at.from} onCommit=${keepAs("from")} />`;
  const byGroup = html`<${Select} id="group" label=${LABELS.group} value=${test.group} onPick=${keepAs("group")}
    options=${[["", "no groups"], ...names.map((name) => [name, `rows of one ${name}`])]} />`;
  return html`
    <${Select} id="test" label=${LABELS.validation} value=${test.type} onPick=${keepAs("test")}
      options=${test.types.map((type) => [type, METHODS[type]])} />
    ${test.type === "time" ? byTime : byGroup}`;
}
