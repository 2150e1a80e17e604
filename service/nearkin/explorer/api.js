// Calls to the public API, with the key and with jobs. Paths are relative to the page.

import { $ } from "./dom.js";

export const root = new URL(".", document.baseURI);

const KEY = `nearkin key ${root.pathname}`;
const POLL_MS = 150;
let asking;

export const usesKey = () => sessionStorage.getItem(KEY) !== null;

/** Ask for the key, once for all calls that wait. Resolves to whether one was given. */
export function askForKey(reason) {
  asking ??= new Promise((resolve) => {
    const dialog = $("key-dialog");
    $("key-reason").textContent = reason;
    $("change-key").hidden = false;
    dialog.returnValue = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem(KEY, $("key").value.trim());
      $("key").value = "";
      asking = undefined;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return asking;
}

/** Send `json` or a `file`, and return the reply. A refusal throws the server's message. */
export async function call(method, path, options = {}) {
  const { json, file, query = [], signal } = options;
  const url = new URL(path, root);
  url.search = new URLSearchParams(query);
  const key = sessionStorage.getItem(KEY);
  const headers = { ...options.headers };
  if (key !== null) headers.Authorization = `Bearer ${key}`;
  let body;
  if (file) (body = new FormData()).append("file", file);
  if (json) [body, headers["Content-Type"]] = [JSON.stringify(json), "application/json"];
  const response = await fetch(url, { method, headers, body, signal }).catch(() => {
    const changed = file ? ", or the file has changed since it was picked" : "";
    throw new Error(`The server cannot be reached${changed}; check that, and try again.`);
  });
  if (!response.headers.get("Content-Type")?.includes("json")) {
    throw new Error(`The reply has status ${response.status} and is not from the API.`);
  }
  const reply = await response.json();
  if (response.ok) return reply;
  if (response.status === 401) {
    const reason = key === null ? "Enter the key that the server was started with." : "That key is wrong.";
    if (key !== sessionStorage.getItem(KEY) || (await askForKey(reason))) return call(method, path, options);
  }
  throw refusal(reply);
}

const refusal = (problem) => Object.assign(new Error(problem.detail), { code: problem.code });

/** POST to a computing route, as a job if the server finds it too long for a request. */
export async function compute(path, json, signal, query) {
  try {
    return await call("POST", path, { json, signal, query });
  } catch (error) {
    if (error.code !== "too_long") throw error;
    return runJob(path, json, signal, query);
  }
}

/** Run a request as a job, which is cancelled on the server if `signal` aborts. */
export async function runJob(path, json, signal, query, onProgress = () => {}) {
  let job = await call("POST", path, { json, query, headers: { Prefer: "respond-async" } });
  while (job.state === "queued" || job.state === "running") {
    if (signal.aborted) {
      await call("DELETE", `jobs/${job.id}`);
      break;
    }
    onProgress(job.progress);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    job = await call("GET", `jobs/${job.id}`);
  }
  signal.throwIfAborted();
  if (job.state !== "done") throw refusal(job.error ?? { detail: "The job was cancelled." });
  return job.result;
}

export const AS_SPEC = { format: "vega-lite" };
export const plot = (kind, fields, signal) => compute(`plots/${kind}`, fields, signal, AS_SPEC);
