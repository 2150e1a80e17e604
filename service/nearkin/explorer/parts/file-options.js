// The options for reading a file. An error or a warning that names one opens them.

import { useLayoutEffect, useRef } from "../vendor/hooks.js";
import { Field, Select } from "./controls.js";
import { html } from "./html.js";
import { LABELS } from "./words.js";

const FORMATS = "csv xlsx xls ods parquet arrow json jsonl arff libsvm npy sav dta xpt sas7bdat";
const INFER = ["", "infer"];
const OPTIONS = {
  format: { options: [INFER, ...FORMATS.split(" ")] },
  delimiter: { placeholder: "infer" },
  decimal: { options: [INFER, ".", ","] },
  encoding: { placeholder: "utf-8" },
  skip: { placeholder: "infer", inputmode: "numeric" },
  header: {
    options: [INFER, ["true", "yes"], ["false", "no"]],
  },
  sheet: { placeholder: "the first" },
  day_first: {
    options: [INFER, ["true", "yes"], ["false", "no"]],
  },
  missing: { placeholder: "NA, N/A, ?, …" },
};

export const READING = Object.keys(OPTIONS).filter((name) => name !== "missing");

/** The options that are set, as query parameters. */
export const queryOf = (values, names = READING) =>
  names.filter((name) => values[name]).map((name) => [name, values[name]]);

export function FileOptions({ names, values, onChange, error, warnings = [] }) {
  const box = useRef();
  const namedIn = ({ options = [] }) => options.filter((name) => names.includes(name));
  const blamed = error ? namedIn(error) : [];
  const isInDoubt = warnings.flatMap(namedIn).length > 0;
  useLayoutEffect(() => {
    if (isInDoubt) box.current.open = true;
  }, [isInDoubt]);
  useLayoutEffect(() => {
    if (!blamed.length) return;
    box.current.open = true;
    box.current.querySelector(`[name=${blamed[0]}]`).focus();
  }, [error]);
  function control(name) {
    const set = (text) => onChange({ ...values, [name]: text });
    const shared = { name, label: LABELS[name], value: values[name], "aria-invalid": blamed.includes(name) };
    return OPTIONS[name].options
      ? html`<${Select} key=${name} ...${shared} ...${OPTIONS[name]} onPick=${set} />`
      : html`<${Field} key=${name} class="number" ...${shared} ...${OPTIONS[name]} onCommit=${set} />`;
  }
  return html`<details id="file-options" ref=${box}>
    <summary>File options</summary>
    <div class="fields">${names.map(control)}</div>
  </details>`;
}
