// The model's predictions over two features, drawn only while that part is open.

import { plot } from "./api.js";
import { clear, draw } from "./charts.js";
import { $, setOptions, worker } from "./dom.js";
import { decisionFields, modelFields, on, state } from "./state.js";

const run = worker($("regions"));
let names = [];

function show() {
  run(async (signal) => {
    if (!$("regions").open || $("regions").hidden) return clear($("regions-chart"));
    const features = [names[$("across").value], names[$("up").value]];
    const spec = await plot("regions", { ...modelFields(), ...decisionFields(), features }, signal);
    await draw($("regions-chart"), spec, signal);
  });
}

on("dataset features", () => {
  names = state.features.filter(({ type }) => type === "number").map(({ name }) => name);
  $("regions").hidden = names.length < 2;
  setOptions($("across"), [...names.entries()], 0);
  setOptions($("up"), [...names.entries()], 1);
});
on("dataset features model decision", show);
$("regions").ontoggle = $("regions").onchange = show;
