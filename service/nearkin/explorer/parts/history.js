// The versions of a dataset or the revisions of a model, and restoring one.

import { link } from "../state/address.js";
import { pathOf } from "../state/api.js";
import { useAction } from "../state/results.js";
import { change, useStored } from "../state/stored.js";
import { html } from "./html.js";
import { Result, Status, Warnings } from "./result.js";
import { Table, usePage } from "./table.js";

const KINDS = {
  patch: "edit",
  retype: "change columns",
  purge: "erase rows",
  upsert: "append or replace rows",
  delete: "delete rows",
  migrate: "earlier release",
};

/** `shown` is the version of a dataset that the view stays on, if it does. */
function Versions({ kind, name, versions, shown, describe }) {
  const noun = kind === "models" ? "revision" : "version";
  // A `version` counts all of the store's writes. A dataset's have no `revision`, so they are counted here.
  const title = (entry) => `${noun} ${entry.revision ?? versions.length - versions.indexOf(entry)}`;
  function heading(entry) {
    if (kind === "models") return title(entry);
    if (entry.version === shown) return `${title(entry)}, on show`;
    return html`<a href=${link({ dataset: name, version: entry.version, versions: 1 })}>${title(entry)}</a>`;
  }
  function source(version) {
    const entry = versions.find((own) => own.version === version);
    return entry ? title(entry) : `a ${noun} that is no longer kept`;
  }
  const restoring = useAction();
  const [page, pager] = usePage(versions, versions[0].version);
  const restore = (entry) =>
    restoring.run(() => {
      const text = `${name} returns to this ${noun} for everyone who uses it: ${describe(entry)}.`;
      const question = { title: `Restore ${title(entry)}?`, text, action: "Restore" };
      const request = { method: "POST", route: "/restore", json: { version: entry.version } };
      return change(kind, { name, version: versions[0].version }, question, request);
    });
  const rows = page.map((entry) => [
    heading(entry),
    new Date(entry.time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" }),
    `${entry.restored ? `restore of ${source(entry.restored)}` : (KINDS[entry.kind] ?? entry.kind)}${entry.key ? ` by ${entry.key}` : ""}`,
    describe(entry),
    entry === versions[0]
      ? "current"
      : html`<button type="button" aria-label="Restore ${title(entry)}" onClick=${() => restore(entry)}>Restore</button>`,
  ]);
  return html`
    <${Table} kind="cards" caption="The ${noun}s that are kept, newest first" head=${["Number", "Time", "Change", "Holds", ""]} rows=${rows} />
    ${pager}
    <${Status} of=${restoring} />
    <${Warnings} of=${restoring.value?.warnings} />`;
}

export function History(props) {
  const listed = useStored(`${pathOf(props.kind, props.name)}/versions`);
  return html`<${Result} of=${listed}>${({ versions }) => html`<${Versions} ...${props} versions=${versions} />`}<//>`;
}
