// The row to predict. The address has the cells that were typed, and the others hold usual values.

import { asText, rounded } from "../parts/format.js";
import { unpack } from "./address.js";
import { toNumber } from "./settings.js";

/** What is not a number is sent as it was typed, so that the server can say what is wrong. */
function parse(text, type) {
  if (text.trim() === "") return null;
  if (type === "vector") return text.split(",").map((part) => parse(part, "number"));
  return type === "number" && Number.isFinite(toNumber(text)) ? toNumber(text) : text;
}

/** The columns that a filter reads from the query. */
function queried(condition) {
  if (condition === null || typeof condition !== "object") return [];
  return typeof condition.query === "string" ? [condition.query] : Object.values(condition).flatMap(queried);
}

/** Return each input column with its `text`, the `typed` texts, and the `row` to send. */
export function readRow({ at, dataset, features, more }) {
  const typed = unpack(at.row, {});
  const read = Object.values(more.where ?? {}).flatMap(queried);
  const columns = new Set([...features, ...dataset.columns.filter(({ name }) => read.includes(name))]);
  const inputs = [...columns].map((column) => {
    const usual = typeof column.mean === "number" ? rounded(column.mean) : (column.last ?? column.levels?.[0].level);
    return { ...column, text: asText(Object.hasOwn(typed, column.name) ? typed[column.name] : usual) };
  });
  return { inputs, typed, row: Object.fromEntries(inputs.map(({ name, type, text }) => [name, parse(text, type)])) };
}
