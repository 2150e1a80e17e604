// The dataset's columns: what each holds, its type, and whether the model uses it.

import { Fold, Select } from "../parts/controls.js";
import { Delete } from "../parts/delete.js";
import { count, counted, rounded } from "../parts/format.js";
import { History } from "../parts/history.js";
import { html } from "../parts/html.js";
import { Status, Warnings } from "../parts/result.js";
import { Table } from "../parts/table.js";
import { LABELS } from "../parts/words.js";
import { go, link, pack } from "../state/address.js";
import { useAction } from "../state/results.js";
import { isFeature } from "../state/settings.js";
import { change, mayWrite } from "../state/stored.js";
import { useRef } from "../vendor/hooks.js";
import { Cleaning } from "./cleaning.js";

export const TYPES = ["number", "category", "text", "date", "id", "ignore"];
export const NO_TARGET = ["", "nothing: only search"];
const LISTED = 5;
const MOST_UNSCROLLED = 16;
// These entries of the address speak of the target's classes.
const ABOUT_TARGET = {
  aim: undefined,
  as: undefined,
  positive: undefined,
  threshold: undefined,
  goal: undefined,
  cell: undefined,
};

function summary({ name, n_rows, task, target, classes, class_counts }) {
  const start = `${name} has ${counted(n_rows, "row")}.`;
  if (task === "none") return `${start} It has no column to predict.`;
  if (!classes) return `${start} The task is ${task} of ${target}.`;
  const counts = classes.slice(0, LISTED).map((label, i) => `${label} (${count(class_counts[i])})`);
  const more = classes.length > LISTED ? ` and ${count(classes.length - LISTED)} more` : "";
  return `${start} The task is ${task} of ${target}: ${counts.join(", ")}${more}.`;
}

function contents({ min, max, mean, first, last, width, levels, n_levels, missing }) {
  const names = levels?.slice(0, LISTED).map(({ level }) => level ?? "(missing)");
  const parts = [
    missing > 0 && `${count(missing)} missing`,
    typeof mean === "number" && `${min} to ${max}, mean ${rounded(mean)}`,
    first && `${first} to ${last}`,
    width && `${count(width)} numbers a row`,
    levels && `${counted(n_levels, "level")}: ${names.join(", ")}${n_levels > LISTED ? ", …" : ""}`,
  ];
  return parts.filter(Boolean).join("; ");
}

function Columns({ settings: { at, dataset, aim, off, features, test }, retype }) {
  const used = new Set(features);
  function tick(name, isOn) {
    go({ off: pack(isOn ? off.filter((other) => other !== name) : [...off, name]) });
  }
  function nameCell(column) {
    const { name } = column;
    const box = html`<input type="checkbox" aria-label="Use ${name}" checked=${used.has(column)}
      disabled=${!isFeature(column) || name === test.group || name === aim?.target} onChange=${({ target }) => tick(name, target.checked)} />`;
    return html`<label class="tick">${box}${name}</label>`;
  }
  function typeCell({ name, type }) {
    if (type === "target" || at.version || !mayWrite.get()) return type;
    const pick = (own) => retype(`Give ${name} the type ${own}?`, { [own]: own === "id" ? name : [name] });
    return html`<${Select} aria-label="Type of ${name}" value=${type} options=${[...new Set([...TYPES, type])]} onPick=${pick} />`;
  }
  const rows = dataset.columns.map((column) => [nameCell(column), typeCell(column), contents(column)]);
  return html`<${Table} id="columns" kind="columns ${rows.length > MOST_UNSCROLLED ? "" : "whole"}"
    caption=${counted(rows.length, "column")} head=${["Use", "Type", "Holds"]} rows=${rows} />`;
}

function Target({ dataset, retype }) {
  const names = dataset.columns.filter(({ type }) => type !== "vector").map(({ name }) => name);
  const effect = dataset.target === null ? "" : ` ${dataset.target} is then ignored, until you give it a type.`;
  const pickTarget = (target) =>
    retype(target ? `Predict ${target} instead?` : "Predict nothing?", target ? { target } : { task: "none" }, effect);
  return html`<div class="fields">
    <${Select} id="target" label=${LABELS.target} value=${dataset.target ?? ""} options=${[...names, NO_TARGET]} onPick=${pickTarget} />
    ${
      dataset.target !== null &&
      html`<${Select} id="task" label=${LABELS.task} value=${dataset.task}
      options=${["classification", "regression"]} onPick=${(task) => retype(`Make the task ${task}?`, { task })} />`
    }
  </div>`;
}

export function Data({ settings: aimed }) {
  const settings = { ...aimed, aim: aimed.dataset.aim, dataset: aimed.dataset.stored ?? aimed.dataset };
  const { at, dataset } = settings;
  const first = useRef(dataset.version);
  const writing = useAction();
  const retype = (title, json, effect = "") =>
    writing.run(({ isCurrent }) => {
      const text = `This changes the stored dataset ${dataset.name} for everyone.${effect} You can undo it under Versions.`;
      const onDone = () => (json.target || json.task) && isCurrent() && go(ABOUT_TARGET);
      return change("datasets", dataset, { title, text, action: "Change" }, { method: "PATCH", json, onDone });
    });
  const isOwn = writing.value?.version === dataset.version;
  const changed = isOwn
    ? "Your change is saved."
    : "The dataset has changed since you opened it. Everything here is from its new version.";
  const pinned = html`<p class="notice">
    This view stays on one version of the data. <a href=${link({ ...at, version: undefined })}>Use the newest</a> to change the data.
  </p>`;
  return html`
    <p id="data-summary">${summary(dataset)}</p>
    ${!at.version && first.current !== dataset.version && html`<p class="notice" role="status">${changed}</p>`}
    ${at.version ? pinned : mayWrite.get() && html`<${Target} dataset=${dataset} retype=${retype} />`}
    <${Status} of=${writing} controls=${["types"]} />
    ${isOwn && html`<${Warnings} of=${writing.value.warnings} shown=${dataset.warnings} />`}
    <${Columns} settings=${settings} retype=${retype} />
    <${Warnings} of=${dataset.warnings} controls=${at.version || !mayWrite.get() ? [] : ["types"]} />
    <${Cleaning} settings=${settings} />
    ${
      mayWrite.get() &&
      html`<${Fold} at=${at} entry="versions" title="Versions and deletion">
      <${History} kind="datasets" name=${dataset.name} shown=${at.version && dataset.version} describe=${({ n_rows }) => counted(n_rows, "row")} />
      ${!at.version && html`<${Delete} kind="datasets" entry=${dataset} />`}
    <//>`
    }`;
}
