// What the server finds in a picked file: its columns and its sheets.

import { call } from "../state/api.js";
import { useResult } from "../state/results.js";
import { useRef } from "../vendor/hooks.js";
import { Select } from "./controls.js";
import { queryOf } from "./file-options.js";
import { html } from "./html.js";

const numbers = new WeakMap();
let nFiles = 0;

/** A key for a file. Two picks of one name may differ in content. */
export function fileKey(file) {
  if (!numbers.has(file)) numbers.set(file, ++nFiles);
  return `file ${numbers.get(file)}`;
}

/** Return the result of reading the file, and a menu of its sheets if it has several. */
export function useFileColumns(file, options, setOptions) {
  const query = queryOf(options);
  const read = useResult([fileKey(file), query], ({ signal }) => call("POST", "columns", { file, query, signal }));
  // The menu stays when a sheet cannot be read, so that another can be chosen.
  const sheets = useRef([]);
  if (read.value && !sheets.current.length) sheets.current = read.value.sheets;
  const menu =
    sheets.current.length > 1 &&
    html`<${Select} id="sheet" label="Sheet" options=${sheets.current} value=${read.value?.sheets[0] ?? options.sheet}
      onPick=${(sheet) => setOptions({ ...options, sheet })} />`;
  return [read, menu];
}
