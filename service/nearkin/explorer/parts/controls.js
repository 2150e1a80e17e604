// Controls. Each shows the value that it is given, and returns to it if a change is not taken up.

import { go } from "../state/address.js";
import { useKeyedState } from "../state/results.js";
import { html } from "./html.js";

export const NAME_RULE = {
  required: true,
  pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,63}",
  title: "Letters, digits, dots, dashes and underscores",
};

const labelled = (label, control) => (label ? html`<label><span>${label}</span>${control}</label>` : control);

/** Each of `options` is a string, or a pair of a value and its text. */
export function Select({ label, value = "", options, onPick, ...rest }) {
  function pick({ target }) {
    const picked = target.value;
    target.value = value;
    onPick(picked);
  }
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return labelled(
    label,
    html`<select ...${rest} value=${value} onChange=${pick}>
      ${pairs.map(([own, text]) => html`<option key=${own} value=${own}>${text}</option>`)}
    </select>`,
  );
}

/** A text box whose text takes effect on Enter, or when it loses the focus. */
export function Field({ label, value = "", onCommit, ...rest }) {
  // The draft outlives a change of `value`, so that a late reply does not undo the typing.
  const [draft, setDraft] = useKeyedState(null, null);
  function commit() {
    if (draft === null) return;
    setDraft(null);
    onCommit(draft.trim());
  }
  return labelled(
    label,
    html`<input autocomplete="off" ...${rest} value=${draft ?? value} onInput=${({ target }) => setDraft(target.value)}
      onBlur=${commit} onKeyDown=${({ key }) => key === "Enter" && commit()} />`,
  );
}

export const NumberField = (props) => html`<${Field} class="number" inputmode="decimal" ...${props} />`;

/** A handler that keeps a control's text in the address. An empty text means the default. */
export const keepAs = (entry) => (text) => go({ [entry]: text || undefined });

/** A part that opens, and stays open in the address. Its content is drawn only while it is open. */
export function Fold({ at, entry, title, isOpen = Boolean(at[entry]), children }) {
  function toggle(event) {
    event.preventDefault();
    go({ [entry]: isOpen ? "" : "1" });
  }
  return html`<details id=${entry} open=${isOpen}><summary onClick=${toggle}>${title}</summary>${isOpen && children}</details>`;
}

export function FilePicker({ id, title, onPick }) {
  function choose({ target }) {
    if (target.files.length) onPick(target.files[0]);
    target.value = ""; // So that the same file can be picked again.
  }
  function drop(event) {
    event.preventDefault();
    if (event.dataTransfer.files.length) onPick(event.dataTransfer.files[0]);
  }
  return html`
    <label class="drop" onDrop=${drop}>
      <strong>${title}</strong>
      <small>CSV, Excel, Parquet, Arrow, JSON and more</small>
      <input type="file" id=${id} onChange=${choose} />
    </label>`;
}

export const submitting = (work) => (event) => {
  event.preventDefault();
  work();
};
