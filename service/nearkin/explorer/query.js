// Step 4: one row, its prediction and its neighbors.

import { call, compute } from "./api.js";
import { $, bar, count, el, figure, rounded, showWarnings, table, worker } from "./dom.js";
import { announce, decisionFields, modelFields, on, state } from "./state.js";

const MOST_LISTED = 25;
const MOST_FEATURES_LISTED = 6;

const run = worker($("query"));
let inputs = [];
let isShown = false;

const asText = (cell) => (Array.isArray(cell) ? cell.join(", ") : String(cell ?? ""));

/** What is not a number is sent as it was typed, so that the server can say what is wrong. */
function parse(text, type) {
  if (text.trim() === "") return null;
  if (type === "vector") return text.split(",").map((part) => parse(part, "number"));
  return type === "number" && Number.isFinite(Number(text)) ? Number(text) : text;
}

function readRow() {
  const cells = state.features.map(({ name, type }, i) => [name, parse(inputs[i].value, type)]);
  state.row = Object.fromEntries(cells);
  announce("row");
}

function buildForm() {
  inputs = [];
  $("cells").replaceChildren();
  for (const [i, { name, type, mean, levels }] of state.features.entries()) {
    const usual = typeof mean === "number" ? rounded(mean) : levels?.[0].level;
    const input = el("input", { value: asText(usual), autocomplete: "off" });
    if (type === "vector") input.placeholder = "1.5, 2, …";
    $("cells").append(el("label", {}, name, input));
    if (levels) {
      const known = levels.filter(({ level }) => level !== null).map(({ level }) => new Option("", level));
      $("cells").append(el("datalist", { id: `levels-${i}` }, ...known));
      input.setAttribute("list", `levels-${i}`);
    }
    inputs.push(input);
  }
  readRow();
  run(async () => clearResult());
}

function clearResult() {
  isShown = false;
  for (const id of ["prediction", "query-warnings", "votes", "neighbors"]) $(id).replaceChildren();
}

async function rowAt(offset, signal) {
  const query = { offset, limit: 1 };
  return (await call("GET", `datasets/${state.dataset.name}/rows`, { query, signal })).rows[0];
}

async function predict(signal) {
  const include = ["probabilities", "neighbors"];
  const fields = { ...modelFields(), ...decisionFields(), rows: [state.row], include };
  const reply = await compute("predict", fields, signal).catch((error) => {
    if (!signal.aborted) clearResult();
    throw error;
  });
  const neighbors = reply.neighbors[0].slice(0, MOST_LISTED);
  const stored = await Promise.all(neighbors.map(({ row }) => rowAt(row, signal)));
  const show = reply.classes ? String : figure;
  const rule = state.positive === null ? "" : ` (${state.positive} from a share of ${rounded(state.threshold)} on)`;
  const predicted = el("strong", {}, show(reply.predictions[0]));
  $("prediction").replaceChildren(`Predicted ${state.dataset.target}: `, predicted, rule);
  $("votes").replaceChildren(...(reply.classes ? [voteTable(reply)] : []));
  $("neighbors").replaceChildren(neighborTable(reply, neighbors, stored, show));
  showWarnings($("query-warnings"), reply.warnings);
  isShown = true;
}

function voteTable({ classes, probabilities: [shares] }) {
  const votes = classes.map((label, i) => [String(label), shares[i]]);
  const cast = votes.filter(([, share]) => share > 0 || classes.length === 2).sort((a, b) => b[1] - a[1]);
  return table("Votes", ["Class", "Share"], cast.map(([label, share]) => [label, bar(0, share, figure(share))]));
}

function neighborTable(reply, neighbors, stored, show) {
  const { id, target } = state.dataset;
  const names = state.features.slice(0, MOST_FEATURES_LISTED).map(({ name }) => name);
  const rows = neighbors.map((own, i) => [
    String(own.row),
    ...(id === null ? [] : [String(own.id)]),
    show(own.target),
    figure(own.distance),
    figure(own.weight),
    // Once rows have been deleted, a row's number is no longer its offset.
    ...names.map((name) => (stored[i]?.row === own.row ? asText(stored[i].values[name]) : "")),
  ]);
  const [k, tied] = [reply.spec.k, reply.unlisted_weight[0]];
  let caption = k > rows.length ? `The nearest ${rows.length} of ${count(k)} neighbors` : "Neighbors";
  if (tied > 0) caption += `; further tied rows have ${figure(tied)} of the vote`;
  return table(caption, ["Row", ...(id === null ? [] : [id]), target, "Distance", "Vote", ...names], rows);
}

$("row").oninput = readRow;
$("row").onsubmit = (event) => {
  event.preventDefault();
  run(predict);
};
$("fill").onclick = () =>
  run(async (signal) => {
    const { values } = await rowAt(Math.floor(Math.random() * state.dataset.n_rows), signal);
    state.features.forEach(({ name }, i) => (inputs[i].value = asText(values[name])));
    readRow();
    await predict(signal);
  });

on("dataset features", buildForm);
on("model decision", () => (isShown || $("query").ariaBusy === "true") && run(predict));
