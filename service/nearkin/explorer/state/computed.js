// Results that are computed from one version of a dataset.

import { call, pathOf, runJob } from "./api.js";
import { useResult } from "./results.js";
import { refresh } from "./stored.js";

const MOST_KEPT = 60;
// Recent values by key, so that Back computes nothing again. All are from the `rows` on show.
let kept = { rows: null, values: new Map() };

const changed = ({ name }, version) => Object.assign(new Error(`${name} has just changed.`), { version });

/** A purge erases rows from every version, so a kept value serves only if its version still has all of them. */
async function recall(dataset, rows, id, load, context) {
  if (kept.rows !== rows) kept = { rows, values: new Map() };
  const { values } = kept;
  if (values.has(id)) {
    const query = { version: dataset.version, limit: 1 };
    const { total } = await call("GET", `${pathOf("datasets", dataset.name)}/rows`, { query, signal: context.signal });
    if (total !== dataset.n_rows) throw changed(dataset);
  }
  const value = values.get(id) ?? (await load(context));
  values.delete(id);
  values.set(id, value);
  if (values.size > MOST_KEPT) values.delete(values.keys().next().value);
  return value;
}

/** Any failure may come from a change to the dataset, so look for one. */
function useVersioned(dataset, key, load, delay) {
  const rows = JSON.stringify([dataset.name, dataset.version, dataset.n_rows]);
  const checked = (context) =>
    recall(dataset, rows, JSON.stringify(key), load, context).catch((error) => {
      if (!context.signal.aborted) refresh({ [pathOf("datasets", dataset.name)]: error.version });
      throw error;
    });
  return useResult(key && [rows, key], checked, delay);
}

/**
 * POST `fields` to a route, unless they are falsy. A reply from another version than `dataset`'s is
 * dropped. `after` is a result to wait for, whose search this one then finds in the server's cache.
 */
export function useComputed(dataset, route, fields, { after, asJob, delay } = {}) {
  const isWaiting = after !== undefined && after.value === undefined;
  async function load(context) {
    const query = route.startsWith("plots/") ? { format: "vega-lite" } : {};
    const json = { ...fields, min_version: dataset.version };
    const reply = await (asJob ? runJob : call)("POST", route, { json, query, ...context });
    const version = ((reply.usermeta ?? reply).spec ?? reply).dataset_version;
    if (version === dataset.version) return reply;
    throw changed(dataset, version);
  }
  const result = useVersioned(dataset, !isWaiting && fields && [route, fields], load, delay);
  return isWaiting && fields ? { busy: after.busy } : result;
}

export async function readRows(dataset, query, signal) {
  const path = `${pathOf("datasets", dataset.name)}/rows`;
  return (await call("GET", path, { query: [...query, ["version", dataset.version]], signal })).rows;
}

/** The cells of some stored rows, as a Map by row number. */
export function useCells(dataset, numbers) {
  const query = numbers.map((number) => ["row", number]);
  return useVersioned(dataset, numbers.length > 0 && query, async ({ signal }) => {
    const rows = await readRows(dataset, query, signal);
    const cells = new Map(rows.map(({ row, values }) => [row, values]));
    if (!numbers.every((number) => cells.has(number))) throw changed(dataset);
    return cells;
  });
}
