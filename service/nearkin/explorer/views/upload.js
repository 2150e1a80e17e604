// A picked file becomes a stored dataset. A file cannot be kept in the address, so its options are not.

import { Field, FilePicker, NAME_RULE, Select, submitting } from "../parts/controls.js";
import { fileKey, useFileColumns } from "../parts/file-columns.js";
import { FileOptions, queryOf, READING } from "../parts/file-options.js";
import { counted, freeName } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Problem, Status, Warnings } from "../parts/result.js";
import { Table } from "../parts/table.js";
import { LABELS } from "../parts/words.js";
import { open } from "../state/address.js";
import { useAction } from "../state/results.js";
import { oneOf } from "../state/settings.js";
import { store } from "../state/store.js";
import { put } from "../state/stored.js";
import { useState } from "../vendor/hooks.js";
import { NO_TARGET, TYPES } from "./data.js";

const CONTROLS = ["reading", "markers", "types"];

export const picked = store(null);

const describeTaken = ({ name, n_rows, target }) =>
  `A dataset named ${name} is already stored, with ${counted(n_rows, "row")}${target === null ? "" : ` that predict ${target}`}. ` +
  "Replacing it changes it for everyone. To keep both, cancel and choose another name.";

function ColumnTypes({ columns, types, setTypes, error }) {
  const isBlamed = error?.options?.some((name) => TYPES.includes(name));
  const rows = columns.map((name) => [
    name,
    html`<${Select} aria-label="Type of ${name}" value=${types.get(name)} options=${[["", "infer"], ...TYPES]}
      onPick=${(type) => setTypes(new Map([...types, [name, type]]))} />`,
  ]);
  return html`<details id="types" ref=${(box) => isBlamed && box?.setAttribute("open", "")}>
    <summary>Column types</summary>
    <${Table} kind="fitted" caption="You can also change these after the upload" head=${["Column", "Type"]} rows=${rows} />
  </details>`;
}

function roleQuery({ target, task, missing = "" }, types, others) {
  const markers = missing.split(",").map((marker) => marker.trim());
  return [
    ...(target ? [["target", target], ...(task ? [["task", task]] : [])] : [["task", "none"]]),
    ...others.filter((name) => types.get(name)).map((name) => [types.get(name), name]),
    ...markers.filter(Boolean).map((marker) => ["missing", marker]),
  ];
}

function Form({ file, datasets }) {
  const [options, setOptions] = useState({});
  const [types, setTypes] = useState(new Map());
  const set = (name) => (value) => setOptions({ ...options, [name]: value });
  const [read, sheetMenu] = useFileColumns(file, options, setOptions);
  const columns = read.value?.columns ?? [];
  const target = oneOf(options.target, ["", ...columns], read.value?.target ?? "");
  const name = options.name ?? freeName(file.name.replace(/(\.[^.]*)?(\.gz|\.zip)?$/, ""), datasets);
  const others = columns.filter((column) => column !== target);
  const query = [...roleQuery({ ...options, target }, types, others), ...queryOf(options)];
  const sending = useAction(query);
  const error = read.error ?? sending.error;
  const upload = () =>
    sending.run(async ({ isCurrent }) => {
      if (!(await put("datasets", name, describeTaken, { file, query }))) return;
      if (isCurrent()) open({ dataset: name });
      if (picked.get() === file) picked.set(null);
    });
  return html`
    <form class="fields" onSubmit=${submitting(upload)}>
      ${sheetMenu}
      <${Select} id="target" label=${LABELS.target} disabled=${!columns.length} value=${target} options=${[...columns, NO_TARGET]} onPick=${set("target")} />
      ${
        target &&
        html`<${Select} label=${LABELS.task} value=${options.task} onPick=${set("task")}
        options=${[["", "infer"], "classification", "regression"]} />`
      }
      <${Field} id="dataset-name" label="Dataset name" ...${NAME_RULE} value=${name} onCommit=${set("name")} />
      <button id="send" class="primary" disabled=${!columns.length}>Upload</button>
    </form>
    <${Status} of=${read} controls=${CONTROLS} doing="Reading the file…" />
    <${Status} of=${sending} controls=${CONTROLS} doing="Uploading…" />
    <${Problem} text=${read.value && !columns.length && "There is no table here. Choose another sheet or file."} />
    <${Warnings} of=${read.value?.warnings} controls=${CONTROLS} />
    <${FileOptions} names=${[...READING.filter((own) => own !== "sheet" || !sheetMenu), "missing"]}
      values=${options} onChange=${setOptions} error=${error} warnings=${read.value?.warnings} />
    ${columns.length > 0 && html`<${ColumnTypes} columns=${others} types=${types} setTypes=${setTypes} error=${error} />`}`;
}

export function Upload({ datasets }) {
  const file = picked.useValue();
  return html`
    <${FilePicker} id="file" title=${file?.name ?? "Drop a file here, or pick one"} onPick=${picked.set} />
    ${file && html`<${Form} key=${fileKey(file)} file=${file} datasets=${datasets} />`}`;
}
