// The state in which the workspace shows a stored model's settings.

import { pack } from "./address.js";
import { isFeature, isUsual, LIMITS, only } from "./settings.js";
import { entriesOf } from "./threshold.js";

const WITHOUT_CONTROL = "where row_weights class_weights ties vote_ties strict costs coverage adaptive".split(" ");
const DEFAULTS = { ties: "share", vote_ties: "first", strict: false };

const text = (value) => (value === undefined ? undefined : String(value));

export function stateOf(model, dataset) {
  const { spec, metric = { type: spec.metric } } = model;
  const { type, p, ...details } = metric;
  const all = dataset.columns.filter(isFeature).map(({ name }) => name);
  const usual = dataset.columns.filter((column) => isUsual(column, type === "learned")).map(({ name }) => name);
  const used = model.features ?? spec.features ?? usual.filter((name) => name !== model.row_weights);
  const more = only(
    model,
    WITHOUT_CONTROL.filter((name) => model[name] !== DEFAULTS[name]),
  );
  if (Object.keys(details).length) more.metric = { type, ...details };
  if (String(used) !== String(all.filter((name) => used.includes(name)))) more.features = used;
  const goal = model.goal && entriesOf(model.goal);
  if (model.goal && !goal) more.goal = model.goal;
  const isFixed =
    (model.threshold !== undefined && !model.goal) || model.dataset_version || model.abstain?.max_distance;
  if (type === "learned" && model.refit === "never" && !isFixed) more.refit = "never";
  // What the model leaves to the learned metric stays open. Other defaults are the API's.
  const { k, weighting, scaling } = type === "learned" ? model : spec;
  return {
    dataset: model.dataset,
    version: text(model.dataset_version),
    aim: dataset.aim?.target,
    as: dataset.aim?.task,
    off: pack(all.filter((name) => !used.includes(name))),
    ...{ metric: type, p: text(p), k: text(k), weighting, scaling },
    positive: text(model.positive_label),
    threshold: model.goal ? undefined : text(model.threshold),
    ...goal,
    ...Object.fromEntries(LIMITS.map((name) => [name, text(model.abstain?.[name])])),
    more: pack(more),
    name: model.name,
  };
}
