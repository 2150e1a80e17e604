// Storing the settings in force as a model.

import { Calls } from "../parts/calls.js";
import { Field, keepAs, NAME_RULE, submitting } from "../parts/controls.js";
import { freeName } from "../parts/format.js";
import { html } from "../parts/html.js";
import { Status } from "../parts/result.js";
import { describeModel } from "../parts/words.js";
import { fingerprint, go, link } from "../state/address.js";
import { runJob } from "../state/api.js";
import { useAction } from "../state/results.js";
import { readRow } from "../state/row.js";
import { only } from "../state/settings.js";
import { brokenIn, mayWrite, put, useStored } from "../state/stored.js";

const describeTaken = (model) =>
  `A model named ${model.name} is already stored, on ${model.dataset}, with ${describeModel(model)}. ` +
  "Its callers get the new one at once. To keep both, cancel and choose another name.";

/** A positive class that nobody chose and that decides nothing is left out, as is all else that the user left alone. */
function fieldsOf({ at, dataset, model, more, test }, run, isPinned) {
  const { positive_label, ...rule } = run.rule.value;
  // The server derives a stored goal's threshold under its default test, and again with each refit.
  const goal = test.type === "auto" && run.cut.goal;
  const isMeant = at.positive !== undefined || rule.threshold !== undefined;
  return {
    ...model,
    ...rule,
    ...(goal && { goal, threshold: undefined }),
    ...only(more, ["coverage", "adaptive", "refit"]),
    positive_label: isMeant ? positive_label : undefined,
    dataset_version: isPinned ? dataset.version : undefined,
  };
}

function Form({ settings, run }) {
  const { at, dataset, model } = settings;
  const listed = useStored("models");
  const models = listed.value?.models;
  const name = at.name ?? freeName(dataset.name, models);
  const isPinned = Boolean(at.pin ?? at.version);
  const json = model && run.rule.value && fieldsOf(settings, run, isPinned);
  // The calls show only while the stored revision is the one that these settings and these rows were saved as.
  const mark = (version, rows) => fingerprint([name, version, rows, json]);
  const stored = models?.find((own) => own.name === name);
  const isBroken = listed.value && brokenIn(listed.value).has(name);
  const isSaved = stored !== undefined && !isBroken && at.saved === mark(stored.version, dataset.version);
  // A model that is not pinned has the newest rows, so those are then on show.
  const pin = ({ target }) => go(target.checked ? { pin: "1" } : { pin: undefined, version: undefined });
  const saving = useAction();
  const save = () =>
    saving.run(async ({ isCurrent, onProgress }) => {
      go({ name });
      const reply = await put("models", name, describeTaken, { json, onProgress, send: runJob });
      if (reply && isCurrent()) go({ saved: mark(reply.version, reply.spec.dataset_version) });
    });
  const page = html`<a href=${link({ model: name })}>${name}</a>`;
  return html`
    <form class="fields" onSubmit=${submitting(save)}>
      <${Field} id="model-name" label="Model name" ...${NAME_RULE} value=${name} onCommit=${keepAs("name")} />
      <button id="save" class="primary" disabled=${!json || Boolean(run.base.error)}>Save</button>
      <label class="tick">
        <input type="checkbox" checked=${isPinned} onChange=${pin} />
        Stay on this version of the data
      </label>
    </form>
    ${settings.voting.isLearned && json?.threshold !== undefined && html`<p class="note">A threshold holds for one fit only, so this model will not learn again by itself. With a goal and the usual test, it would.</p>`}
    <${Status} of=${saving} controls=${["settings"]} doing="Saving…" />
    ${
      isSaved &&
      html`
      <p id="saved" role="status">Saved. Open ${page} to score a file with it, or to see how it does on new outcomes. These calls predict the row above.</p>
      <${Calls} name=${name} row=${readRow(settings).row} />`
    }
    ${
      stored &&
      !isSaved &&
      !saving.busy &&
      !listed.isRereading &&
      html`<p id="unsaved" class="note">
      A model ${page} is stored${isBroken ? ", but it is broken and cannot predict" : ", which may differ from the one on show"}.
      Save to replace it with this one.
    </p>`
    }`;
}

export const Saving = (props) =>
  mayWrite.get()
    ? html`<${Form} ...${props} />`
    : html`<p class="empty">Saving a model needs a key that can write.</p>`;
