// Calls to the public API, with the key and with jobs. Paths are relative to the page.

import { ask } from "../parts/dialog.js";
import { store } from "./store.js";

export const root = new URL(".", document.baseURI);

const KEY = `nearkin key ${root.pathname}`;
const LONGEST_POLL_MS = 600;
// A job outlives a lost connection or a busy server, so the page goes on asking for about two minutes.
const MOST_FAILED_POLLS = 120;
const FAILED_POLL_MS = 1000;
let asking;

export const usesKey = store(sessionStorage.getItem(KEY) !== null);

/** Ask for the key, once for all calls that wait. Resolves to whether one was given. */
export function askForKey(text) {
  asking ??= ask({ title: "This server needs a key", text, action: "Use this key", wantsKey: true }).then((key) => {
    asking = undefined;
    if (!key) return false;
    sessionStorage.setItem(KEY, key.trim());
    usesKey.set(true);
    return true;
  });
  return asking;
}

export const pathOf = (kind, name) => `${kind}/${encodeURIComponent(name)}`;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A number would round a long id or label, and a correction would then store another one.
const exact = (_, value, { source } = {}) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
const read = async (response) => JSON.parse(await response.text(), exact);
BigInt.prototype.toJSON = function () {
  return JSON.rawJSON(String(this));
};

const refusal = (problem) =>
  Object.assign(new Error(problem.detail ?? "The server refused, and gave no reason."), problem);

/** Send `json` or a `file`, and return the response. A refusal throws the server's message. */
async function send(method, path, options = {}) {
  const { json, file, query = [], signal } = options;
  const url = new URL(path, root);
  url.search = new URLSearchParams(query);
  const key = sessionStorage.getItem(KEY);
  const headers = { ...options.headers };
  if (key !== null) headers.Authorization = `Bearer ${key}`;
  if (json) headers["Content-Type"] = "application/json";
  const body = file ? new FormData() : JSON.stringify(json);
  if (file) body.append("file", file);
  const response = await fetch(url, { method, headers, body, signal, cache: "no-store" }).catch(() => {
    const changed = file ? ", or the file has changed since it was picked" : "";
    throw new Error(`The server cannot be reached${changed}; check that, and try again.`);
  });
  if (response.ok) return response;
  if (!response.headers.get("Content-Type")?.includes("json")) {
    throw new Error(`The reply has status ${response.status} and is not from the API.`);
  }
  const problem = await response.json();
  if (response.status === 401) {
    const reason = key === null ? "Enter one of the server's keys." : "That key is wrong.";
    if (key !== sessionStorage.getItem(KEY) || (await askForKey(reason))) return send(method, path, options);
  }
  throw refusal({ ...problem, status: response.status });
}

/** Return a request's JSON reply. It becomes a job if the server finds it too long for a request. */
export async function call(method, path, options = {}) {
  try {
    const response = await send(method, path, options);
    return response.status === 204 ? {} : await read(response);
  } catch (error) {
    if (error.code !== "too_long") throw error;
    return runJob(method, path, options);
  }
}

/** Ask about a job until the server answers. A refusal that would come again is an answer. */
async function patiently(request, signal) {
  for (let failed = 1; ; failed++) {
    try {
      return await request();
    } catch (error) {
      if (error.status < 500 || failed === MOST_FAILED_POLLS || signal?.aborted) throw error;
      await sleep(FAILED_POLL_MS);
    }
  }
}

/** Run a request as a job, which is cancelled on the server if `signal` aborts. */
export async function runJob(method, path, { signal, onProgress, ...options }) {
  const headers = { ...options.headers, Prefer: "respond-async" };
  let job = await read(await send(method, path, { ...options, headers }));
  for (let pause = 40; job.state === "queued" || job.state === "running"; pause *= 1.5) {
    if (signal?.aborted) {
      await call("DELETE", `jobs/${job.id}`);
      break;
    }
    onProgress?.(job.progress);
    await sleep(Math.min(pause, LONGEST_POLL_MS));
    job = await patiently(() => call("GET", `jobs/${job.id}`), signal);
  }
  if (job.state !== "done") throw refusal(job.error ?? { detail: "The job was cancelled." });
  return job.result;
}

/** Fetch the file that a job has made. */
export const fetchResult = ({ location }, signal) => patiently(() => send("GET", `.${location}`, { signal }), signal);
