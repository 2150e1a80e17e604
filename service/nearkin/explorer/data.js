// Step 1: a stored dataset or a dropped file becomes the dataset in use.

import { call } from "./api.js";
import { loadLibrary } from "./charts.js";
import { showColumns, summary } from "./columns.js";
import { $, freeName, setOptions, showWarnings, worker } from "./dom.js";
import { announce, isFeature, state } from "./state.js";

const run = worker($("data"));
let stored = [];
// The dropped file: { file, columns, types: the types set by hand, uploadedAs }.
let source = null;

export const listDatasets = () => run(refreshList);

async function refreshList(signal) {
  const { datasets } = await call("GET", "datasets", { signal });
  stored = datasets.map(({ name }) => name);
  const usable = datasets.filter(({ task }) => task !== "none");
  const prompt = ["", usable.length ? "Choose…" : "None yet"];
  setOptions($("dataset"), [prompt, ...usable.map(({ name }) => [name, name])], state.dataset?.name ?? "");
  loadLibrary().catch(() => {}); // The first chart tries again, and shows the error.
}

function use(dataset) {
  state.dataset = dataset;
  state.features = dataset?.columns.filter(isFeature) ?? [];
  document.querySelector("main").classList.toggle("has-data", dataset !== null);
  $("data-summary").textContent = dataset ? summary(dataset) : "";
  showWarnings($("data-warnings"), dataset?.warnings ?? []);
  showColumns(dataset, source, retype);
  if (dataset) announce("dataset");
}

const fileOptions = () => [...new FormData($("file-options"))].filter(([, value]) => value !== "");

function openFile(file) {
  source = { file, columns: [], types: new Map(), uploadedAs: null };
  $("file-options").reset();
  $("task").value = $("dataset").value = "";
  $("dataset-name").value = freeName(file.name.replace(/\.[^.]*$/, ""), stored);
  $("reading").hidden = false;
  readColumns();
}

function readColumns() {
  run(async (signal) => {
    const earlier = source.columns[$("target").value];
    $("upload").hidden = true;
    source.columns = [];
    use(null);
    const { columns } = await call("POST", "columns", { file: source.file, query: fileOptions(), signal });
    source.columns = columns;
    const target = columns.includes(earlier) ? columns.indexOf(earlier) : columns.length - 1;
    setOptions($("target"), [...columns.entries()], target);
    $("upload").hidden = false;
    nameTheButton();
    use(null);
    $("data-summary").textContent = `Read ${source.file.name}. Pick the column to predict, and upload.`;
    if (!$("reading").contains(document.activeElement)) $("target").focus();
  });
}

function upload() {
  run(async (signal) => {
    const own = source;
    const name = $("dataset-name").value;
    const target = own.columns[$("target").value];
    const types = [...own.types].filter(([column]) => column !== target && own.columns.includes(column));
    const query = [["target", target], ...types.map(([column, type]) => [type, column]), ...fileOptions()];
    if ($("task").value) query.push(["task", $("task").value]);
    const dataset = await call("PUT", `datasets/${name}`, { file: own.file, query, signal });
    own.uploadedAs = name;
    use(dataset);
    await refreshList(signal);
    nameTheButton();
  });
}

/** Once a file is uploaded, a correction takes effect at once. */
function correct() {
  if (source.uploadedAs === $("dataset-name").value) upload();
}

function retype(column, type) {
  if (type) source.types.set(column, type);
  else source.types.delete(column);
  correct();
}

function nameTheButton() {
  $("send").textContent = stored.includes($("dataset-name").value) ? "Replace the dataset" : "Upload";
}

$("dataset").onchange = ({ target: { value } }) => {
  source = null;
  $("upload").hidden = $("reading").hidden = true;
  run(async (signal) => use(value ? await call("GET", `datasets/${value}`, { signal }) : null));
};
$("file").onchange = ({ target }) => {
  if (target.files.length) openFile(target.files[0]);
  target.value = ""; // So that the same file can be picked again.
};
$("file-options").onchange = readColumns;
$("target").onchange = $("task").onchange = correct;
$("dataset-name").oninput = nameTheButton;
$("upload").onsubmit = (event) => {
  event.preventDefault();
  upload();
};

// Accept a drop anywhere on the page. Otherwise the browser would navigate to the file.
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("drop").classList.add("over");
};
document.ondragleave = () => $("drop").classList.remove("over");
document.ondrop = (event) => {
  $("drop").classList.remove("over");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  openFile(event.dataTransfer.files[0]);
  $("data").scrollIntoView();
};
