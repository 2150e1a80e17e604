// The table of columns: what each holds, its type, and whether the model uses it.

import { $, count, el, rounded, setOptions, table } from "./dom.js";
import { announce, isFeature, state } from "./state.js";

const TYPES = ["number", "category", "text", "id", "ignore"];
const LISTED = 5;

export function summary({ name, n_rows, task, target, classes, class_counts }) {
  const start = `${name} has ${count(n_rows)} rows. The task is ${task} of ${target}`;
  if (!classes) return `${start}.`;
  const counts = classes.slice(0, LISTED).map((label, i) => `${label} (${count(class_counts[i])})`);
  const more = classes.length > LISTED ? ` and ${count(classes.length - LISTED)} more` : "";
  return `${start}: ${counts.join(", ")}${more}.`;
}

/** Types can be set only for a dropped file, `source`, since that takes another upload. */
export function showColumns(dataset, source, retype) {
  const focused = document.activeElement.id;
  const scrolled = $("columns").firstChild?.scrollTop ?? 0;
  const columns = dataset?.columns ?? source?.columns.map((name) => ({ name })) ?? [];
  const rows = columns.map((column, i) => [
    column.name,
    source && column.type !== "target" ? typeSelect(column, i, source, retype) : column.type,
    isFeature(column) ? useBox(column) : "",
    dataset ? count(column.missing) : "",
    contents(column),
  ]);
  const head = ["Name", "Type", "Use", "Missing", "Holds"];
  $("columns").replaceChildren(...(rows.length ? [table("Columns", head, rows)] : []));
  $("columns").firstChild?.scrollTo(0, scrolled);
  if (focused.startsWith("type-")) $(focused)?.focus();
}

function typeSelect({ name, type }, place, source, retype) {
  const select = el("select", { id: `type-${place}`, ariaLabel: `Type of ${name}` });
  const chosen = source.types.get(name) ?? "";
  const inferred = type && !chosen ? `${type} (inferred)` : "infer";
  setOptions(select, [["", inferred], ...TYPES.map((own) => [own, own])], chosen);
  select.onchange = () => retype(name, select.value);
  return select;
}

function useBox(column) {
  const box = el("input", { type: "checkbox", checked: true, ariaLabel: `Use ${column.name}` });
  box.onchange = () => {
    const used = new Set(state.features);
    if (used.size === 1) box.checked = true; // A model needs a feature.
    if (box.checked) used.add(column);
    else used.delete(column);
    state.features = state.dataset.columns.filter((own) => used.has(own));
    announce("features");
  };
  return box;
}

function contents({ min, max, mean, width, levels, n_levels }) {
  if (typeof mean === "number") return `${rounded(min)} to ${rounded(max)}, mean ${rounded(mean)}`;
  if (width) return `${count(width)} numbers a row`;
  if (!levels) return "";
  const names = levels.slice(0, LISTED).map(({ level }) => level ?? "(missing)");
  return `${count(n_levels)} level${n_levels === 1 ? "" : "s"}: ${names.join(", ")}${n_levels > LISTED ? ", …" : ""}`;
}
