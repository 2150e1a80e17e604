// Corrections of stored targets. Until they are saved or discarded, all of them stay on show, whatever the view.

import { NumberField, Select } from "../parts/controls.js";
import { asText, counted } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Problem, Status } from "../parts/result.js";
import { call, pathOf } from "../state/api.js";
import { readRows } from "../state/computed.js";
import { useAction } from "../state/results.js";
import { toNumber } from "../state/settings.js";
import { store } from "../state/store.js";
import { change, mayWrite } from "../state/stored.js";

// Each has the `dataset` as it was described at the time, the `row`, its `actual` target and the new `text`.
const drafts = store([]);

const lastSaved = store(null);

const drop = (gone) => drafts.set(drafts.get().filter((draft) => !gone.includes(draft)));
const typed = ({ dataset: { classes }, text }) =>
  classes ? classes.find((label) => String(label) === text) : toNumber(text);

addEventListener("beforeunload", (event) => drafts.get().length && event.preventDefault());

/** A control for the target of a listed row. */
export function Correct({ settings: { at, dataset }, item: { row, actual, suggested } }) {
  const { name, target, classes } = dataset;
  const own = drafts
    .useValue()
    .find((one) => one.dataset.name === name && one.dataset.target === target && one.row === row);
  if (at.version || !mayWrite.get()) return String(actual);
  function set(text) {
    const added = text && text !== String(actual) ? [{ dataset, row, actual, text }] : [];
    lastSaved.set(null);
    drafts.set([...drafts.get().filter((draft) => draft !== own), ...added]);
  }
  const shared = {
    "aria-label": `${target} of row ${row}`,
    value: own?.text ?? String(actual),
    "data-changed": Boolean(own),
  };
  if (!classes) return html`<${NumberField} ...${shared} onCommit=${set} />`;
  return html`<${Select} ...${shared} options=${[...new Set([actual, suggested ?? actual, ...classes])].map(String)} onPick=${set} />`;
}

/** A correction outlives a write to the dataset only if its row still has the cells that the user saw. */
async function requireUnchanged({ dataset, row }, newest) {
  if (dataset.version === newest.version) return;
  async function cellsAt(version) {
    const [found] = await readRows(version, [["row", row]]);
    return JSON.stringify(Object.values(found?.values ?? {}).map(asText));
  }
  if ((await cellsAt(dataset)) !== (await cellsAt(newest))) {
    throw new Error(
      `Row ${row} has changed since you corrected it, so nothing was written. Undo that correction first.`,
    );
  }
}

async function save(name, own) {
  const newest = await call("GET", pathOf("datasets", name));
  for (const draft of own) await requireUnchanged(draft, newest);
  const rows = new Map();
  for (const draft of own) rows.set(draft.row, { ...rows.get(draft.row), [draft.dataset.target]: typed(draft) });
  const text = `This changes the stored dataset ${name} for everyone. You can undo it under Versions.`;
  const question = { title: `Correct ${counted(rows.size, "row")}?`, text, action: "Correct" };
  const json = { rows: [...rows].map(([row, values]) => ({ row, values })) };
  const reply = await change("datasets", newest, question, { method: "PATCH", route: "/rows", json });
  if (!reply) return;
  lastSaved.set(reply);
  drop(own);
}

function Unsaved({ name, own }) {
  const writing = useAction();
  const faulty = own.find((draft) => !draft.dataset.classes && !Number.isFinite(typed(draft)));
  const line = (draft) => html`<li>
    Row ${draft.row} of ${name}: ${draft.dataset.target} from ${String(draft.actual)} to ${draft.text}
    <button type="button" class="quiet" aria-label="Undo the correction of row ${draft.row}" onClick=${() => drop([draft])}>Undo</button>
  </li>`;
  return html`
    <ul>${own.toReversed().map(line)}</ul>
    <${Problem} text=${faulty && `The new value for row ${faulty.row} must be a number, such as 12.5.`} />
    <${Status} of=${writing} />
    <div class="fields">
      <button type="button" class="primary" disabled=${Boolean(faulty)} onClick=${() => writing.run(() => save(name, own))}>
        Save ${counted(own.length, "correction")}
      </button>
      <button type="button" onClick=${() => drop(own)}>Discard</button>
    </div>`;
}

export function Corrections() {
  const all = drafts.useValue();
  const names = [...new Set(all.map(({ dataset }) => dataset.name))];
  const saved = lastSaved.useValue();
  if (!names.length && !saved) return null;
  const notice = () => html`<p role="status">
    The corrections of ${saved.name} are saved.
    <button type="button" class="quiet" onClick=${() => lastSaved.set(null)}>Close</button>
  </p>`;
  return html`<aside id="corrections" aria-label="Corrections">
    ${saved && notice()}
    ${names.map((name) => html`<${Unsaved} key=${name} name=${name} own=${all.filter(({ dataset }) => dataset.name === name)} />`)}
  </aside>`;
}
