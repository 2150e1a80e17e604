// What the server stores, which others may change at any time: reading it, and writing it safely.

import { ask } from "../parts/dialog.js";
import { inPageWords } from "../parts/messages.js";
import { useEffect, useState } from "../vendor/hooks.js";
import { call, pathOf } from "./api.js";
import { useBusy } from "./busy.js";
import { store } from "./store.js";

// `versions` has, by path, a version that this page has just seen. A replica may not have it yet.
const reading = store({ versions: {} });

/** Whether the key may write and look into history. It is known before any view is drawn. */
export const mayWrite = store(false);

/** The names of the broken models in a reply of GET /models. */
export const brokenIn = ({ warnings }) =>
  new Set(warnings.filter(({ code }) => code === "broken_model").flatMap(({ models }) => models));

/** Read again all that is on show. */
export const refresh = (versions = {}) => reading.set({ versions });

/** The result of a GET. It stays on show while it is read again, or if the server is out of reach. */
export function useStored(path, version) {
  const round = reading.useValue();
  const id = JSON.stringify([path, version]);
  const [own, setOwn] = useState({});
  useEffect(() => {
    if (!path) return;
    const control = new AbortController();
    const { signal } = control;
    const least = round.versions[path];
    const query = version ? { version } : least ? { min_version: least } : {};
    const report = (outcome) => signal.aborted || setOwn({ id, round, ...outcome });
    call("GET", path, { query, signal }).then(
      (value) => report({ value }),
      (error) => report({ error, value: own.id === id && !error.code ? own.value : undefined }),
    );
    return () => control.abort();
  }, [id, round]);
  useBusy(path && (own.id !== id || own.round !== round));
  if (!path) return {};
  if (own.id !== id) return { busy: true };
  return { ...own, isRereading: own.round !== round, retry: () => refresh() };
}

/** Send a write. If it would break or harm a stored model, ask before forcing it. */
async function write(method, path, options, send = call) {
  try {
    return await send(method, path, options);
  } catch (error) {
    if (!error.harms) throw error;
    const text = inPageWords(`This would ${error.harms.join(", and ")}.`);
    const question = { title: "Harm a stored model?", text, action: "Do it anyway" };
    if (!(await ask(question))) return null;
    return send(method, path, { ...options, query: [...(options.query ?? []), ["force", true]] });
  }
}

/**
 * Ask `question`, and then change a dataset or model if it is still at the version on show.
 * Resolves to the reply, or to null if the user declines.
 */
export async function change(kind, { name, version }, question, { method, route = "", send, onDone, ...options }) {
  if (!(await ask(question))) return null;
  const path = pathOf(kind, name);
  const headers = { "If-Match": `"${version}"` };
  try {
    const reply = await write(method, path + route, { ...options, headers }, send);
    if (reply) onDone?.();
    refresh({ [path]: reply?.version });
    return reply;
  } catch (error) {
    refresh();
    if (error.code !== "version_mismatch") throw error;
    throw new Error(`Someone else has changed ${name}, so nothing was written. Look at it again first.`);
  }
}

/** Store something under a name. If the name is taken, ask with `describe(existing)` first. */
export async function put(kind, name, describe, { send = call, ...options }) {
  const path = pathOf(kind, name);
  try {
    const reply = await send("PUT", path, { ...options, headers: { "If-None-Match": "*" } });
    refresh({ [path]: reply.version });
    return reply;
  } catch (error) {
    if (error.code !== "version_mismatch") throw error;
  }
  const existing = await call("GET", path);
  const question = { title: `Replace ${name}?`, text: describe(existing), action: "Replace" };
  return change(kind, existing, question, { ...options, method: "PUT", send });
}
