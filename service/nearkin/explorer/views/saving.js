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
import { put, useStored } from "../state/stored.js";

const describeTaken = (model) =>
  `A model named ${model.name} is already stored, on ${model.dataset}, with ${describeModel(model)}. ` +
  "Its callers get the new one at once. To keep both, cancel and choose another name.";

export function Saving({ settings, run }) {
  const { at, dataset, model, more } = settings;
  const listed = useStored("models");
  const models = listed.value?.models;
  const name = at.name ?? freeName(dataset.name, models);
  const pin = { dataset_version: at.pin ? dataset.version : undefined };
  const json = model &&
    run.rule.value && { ...model, ...run.rule.value, ...only(more, ["coverage", "adaptive"]), ...pin };
  // The calls show only while the stored revision is the one that these settings were saved as.
  const mark = (version) => fingerprint([name, version, json]);
  const stored = models?.find((own) => own.name === name);
  const isSaved = stored !== undefined && at.saved === mark(stored.version);
  const saving = useAction();
  const save = () =>
    saving.run(async ({ isCurrent, onProgress }) => {
      go({ name });
      const reply = await put("models", name, describeTaken, { json, onProgress, send: runJob });
      if (reply && isCurrent()) go({ saved: mark(reply.version) });
    });
  const page = html`<a href=${link({ model: name })}>${name}</a>`;
  return html`
    <form class="fields" onSubmit=${submitting(save)}>
      <${Field} id="model-name" label="Model name" ...${NAME_RULE} value=${name} onCommit=${keepAs("name")} />
      <button id="save" class="primary" disabled=${!json || Boolean(run.base.error)}>Save</button>
      <label class="tick">
        <input type="checkbox" checked=${Boolean(at.pin)} onChange=${({ target }) => go({ pin: target.checked ? "1" : undefined })} />
        Stay on version ${dataset.version} of the data
      </label>
    </form>
    <${Status} of=${saving} doing="Saving…" />
    ${
      isSaved &&
      html`
      <p id="saved" role="status">Saved. Open ${page} to score a file with it, or to compare it. These calls predict the row above.</p>
      <${Calls} name=${name} row=${readRow(settings).row} />`
    }
    ${
      stored &&
      !isSaved &&
      !saving.busy &&
      !listed.isRereading &&
      html`<p id="unsaved" class="note">
      A model ${page} is stored. What you change here does not reach it until you save.
    </p>`
    }`;
}
