// Deleting a dataset or a model.

import { open } from "../state/address.js";
import { useAction } from "../state/results.js";
import { change } from "../state/stored.js";
import { html } from "./html.js";
import { Status } from "./result.js";

const WORDS = {
  datasets: ["Delete this dataset", "Its rows and all its versions are erased."],
  models: ["Delete this model", "Calls to it will fail, and all its revisions are erased. Its dataset stays."],
};

export function Delete({ kind, entry }) {
  const deleting = useAction();
  const [label, effect] = WORDS[kind];
  const question = { title: `Delete ${entry.name}?`, text: `${effect} This cannot be undone.`, action: "Delete" };
  const remove = () => deleting.run(() => change(kind, entry, question, { method: "DELETE", onDone: () => open({}) }));
  return html`
    <div class="fields"><button type="button" class="danger" onClick=${remove}>${label}</button></div>
    <${Status} of=${deleting} />`;
}
