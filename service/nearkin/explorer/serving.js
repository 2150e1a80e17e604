// Step 5: storing the model, and the calls that use it.

import { call, root, usesKey } from "./api.js";
import { curlCall, pythonCall } from "./calls.js";
import { $, freeName, worker } from "./dom.js";
import { decisionFields, modelFields, on, state } from "./state.js";

const run = worker($("serving"));
let taken = [];
let saved = null;

function nameTheButton() {
  $("save").textContent = taken.includes($("model-name").value) ? "Replace the model" : "Save";
}

function showCalls() {
  $("calls").hidden = saved === null;
  $("copied").textContent = "";
  if (saved === null) return;
  $("curl").textContent = curlCall(root, saved, state.row, usesKey());
  $("python").textContent = pythonCall(root, saved, state.row, usesKey());
}

function forget(message) {
  saved = null;
  $("saved").textContent = message;
  showCalls();
}

async function copy(pre) {
  try {
    await navigator.clipboard.writeText(pre.textContent);
    $("copied").textContent = "Copied.";
  } catch {
    // Browsers give the clipboard only to pages on HTTPS or on the same machine.
    getSelection().selectAllChildren(pre);
    $("copied").textContent = "The call is selected; copy it with your keyboard or menu.";
  }
}

$("saving").onsubmit = (event) => {
  event.preventDefault();
  run(async (signal) => {
    const json = { ...modelFields(), ...decisionFields() };
    saved = (await call("PUT", `models/${$("model-name").value}`, { json, signal })).name;
    taken.push(saved);
    $("saved").textContent = `Saved as ${saved}. These calls predict the row of step 4.`;
    nameTheButton();
    showCalls();
  });
};
$("model-name").oninput = nameTheButton;
for (const button of document.querySelectorAll("[data-copy]")) {
  button.onclick = () => copy($(button.dataset.copy));
}

on("row", showCalls);
on("features model decision", () => {
  if (saved !== null) forget(`The settings have changed since ${saved} was saved; save again to use them.`);
});
on("dataset", () => {
  forget("");
  run(async (signal) => {
    taken = (await call("GET", "models", { signal })).models.map(({ name }) => name);
    $("model-name").value = freeName(state.dataset.name, taken);
    nameTheButton();
  });
});
