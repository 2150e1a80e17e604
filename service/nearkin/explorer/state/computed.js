// Results that are computed from one version of a dataset.

import { call, pathOf, runJob } from "./api.js";
import { useResult } from "./results.js";
import { refresh } from "./stored.js";

/** Any failure may come from a change to the dataset, so look for one. */
function useVersioned(dataset, key, load, delay) {
  const checked = (context) =>
    load(context).catch((error) => {
      if (!context.signal.aborted) refresh({ [pathOf("datasets", dataset.name)]: error.version });
      throw error;
    });
  return useResult(key && [dataset.name, dataset.version, key], checked, delay);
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
    const version = (reply.usermeta ?? reply).spec.dataset_version;
    if (version === dataset.version) return reply;
    throw Object.assign(new Error(`${dataset.name} has just changed.`), { version });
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
    return new Map(rows.map(({ row, values }) => [row, values]));
  });
}
