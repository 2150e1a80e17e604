// A model may predict any column. The page then describes the dataset as if that column were its target.

import { useRef } from "../vendor/hooks.js";
import { useComputed } from "./computed.js";
import { isFeature } from "./settings.js";

export const canBeTarget = ({ type }) => type === "number" || type === "category";

/** `aim` has the model fields that say so, and `stored` is the dataset as it is. Its own target is no feature. */
export function aimed(stored, { target, task, classes }) {
  if (!target || (target === stored.target && task === stored.task)) return stored;
  const own = stored.columns.find(({ name }) => name === target);
  const retyped = (column) =>
    column === own ? { ...own, type: "target" } : column.type === "target" ? { ...column, type: "ignore" } : column;
  const countOf = (label) => own.levels?.find(({ level }) => level === String(label))?.count ?? 0;
  const [time, group] = [stored.time, stored.group].map((name) => (name === target ? null : name));
  return {
    ...{ ...stored, stored, aim: { target, task }, target, task, time, group },
    classes: classes ?? null,
    class_counts: classes?.map(countOf),
    n_unlabelled: own.missing,
    columns: stored.columns.map(retyped),
  };
}

/** The dataset as the address aims it. The server names the task and the classes in the cheapest of predictions. */
export function useAimed(at, stored) {
  const isOwn = at.aim === stored.target && (at.as ?? stored.task) === stored.task;
  const target = isOwn ? undefined : at.aim;
  const other = stored.columns.find((column) => isFeature(column) && column.name !== target);
  const fields = target && {
    ...{ dataset: stored.name, dataset_version: at.version && stored.version, target, task: at.as, k: 1 },
    features: other && [other.name],
    rows: [[other?.width ? Array(other.width).fill(0) : null]],
    include: [],
  };
  const probe = useComputed(stored, "predict", fields);
  // The steps stay on show while a new version is asked about.
  const last = useRef({});
  const id = JSON.stringify([target, at.as]);
  if (!probe.busy) last.current = { id, reply: probe.value };
  if (!target) return { value: stored };
  const reply = last.current.id === id && last.current.reply;
  if (!reply || !stored.columns.some(({ name }) => name === target)) return probe;
  const { classes } = reply;
  return { value: aimed(stored, { target, classes, task: classes ? "classification" : "regression" }) };
}
