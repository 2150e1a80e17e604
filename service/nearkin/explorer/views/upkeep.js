// A stored model's refits and promotions: what was decided on which figures, and starting one.

import { keepAs, Select } from "../parts/controls.js";
import { ask } from "../parts/dialog.js";
import { count, figure } from "../parts/format.js";
import { html } from "../parts/html.js";
import { inPageWords } from "../parts/messages.js";
import { Result, Status } from "../parts/result.js";
import { Table, usePage } from "../parts/table.js";
import { FIGURES } from "../parts/words.js";
import { pathOf, runJob } from "../state/api.js";
import { useAction } from "../state/results.js";
import { change, useStored } from "../state/stored.js";

const TRIGGERS = { rows: "Refit, for new rows", degraded: "Refit, for worse answers", request: "Refit, on request" };
const OUTCOMES = { replaced: "Replaced", kept: "Kept", degraded: "Kept, but failing" };

function Decisions({ decisions, versions }) {
  const [page, pager] = usePage(decisions, decisions[0]?.time);
  if (!decisions.length) return html`<p class="empty">There has been no refit or promotion yet.</p>`;
  const rows = page.map((own) => {
    const revision = versions.find(({ version }) => version === own.new_version)?.revision;
    return [
      new Date(own.time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" }),
      own.kind === "promote" ? "Promotion" : TRIGGERS[own.trigger],
      html`<strong>${OUTCOMES[own.outcome]}${revision && ` by revision ${revision}`}</strong>`,
      own.figure ? `${FIGURES[own.figure]} on ${count(own.n)} rows` : "none",
      ...[own.current, own.challenger, own.baseline].map(figure),
      inPageWords(own.reason),
    ];
  });
  return html`
    <${Table} id="decisions" kind="cards whole" caption="Newest first. A lower figure is better." rows=${rows}
      head=${["Time", "Tried", "The model was", "Test", "Old", "New", "Guessing", "Why"]} />
    ${pager}`;
}

/** The server refuses a candidate that is clearly worse or cannot be compared. Ask before forcing it. */
async function sendPromotion(method, path, options) {
  try {
    return await runJob(method, path, options);
  } catch (error) {
    if (error.code !== "conflict") throw error;
    const { decision: own } = error;
    const text = own
      ? `${inPageWords(own.reason)} Its ${FIGURES[own.figure]} is ${figure(own.challenger)} against ${figure(own.current)}, and lower is better.`
      : "The two cannot be compared: they differ in what they predict, or in the rows that they can answer.";
    if (await ask({ title: "Promote it all the same?", text, action: "Promote anyway" })) {
      return runJob(method, path, { ...options, query: { force: true } });
    }
    return null;
  }
}

function refitRule({ spec, refit, importance, goal, threshold, dataset_version }) {
  if (!spec) return "It is broken, so another model can take its place without a test.";
  if (refit === "auto")
    return "It tries a refit by itself when enough rows are new, or when it does worse than expected.";
  if (!importance) return "Its metric learns nothing, so it needs no refit. New rows vote at once.";
  if (dataset_version) return "It stays on one version of its data, so it does not learn again.";
  return `It does not learn again by itself${threshold === undefined || goal ? "" : ", since its threshold holds for one fit only"}.`;
}

export function Upkeep({ at, model }) {
  const listed = useStored(`${pathOf("models", model.name)}/versions`);
  const models = useStored("models").value?.models ?? [];
  const candidates = models.filter(({ name, target }) => name !== model.name && target === model.target);
  const candidate = candidates.find(({ name }) => name === at.candidate);
  const deciding = useAction();
  const decide = (question, request) =>
    deciding.run(({ onProgress }) => change("models", model, question, { method: "POST", onProgress, ...request }));
  function refit() {
    const text = "It learns from the newest rows. The new fit replaces it for everyone, but only if it tests no worse.";
    decide({ title: `Refit ${model.name}?`, text, action: "Refit" }, { route: "/refit", send: runJob });
  }
  function promote() {
    const text = `The two are compared first. Unless ${candidate.name} is clearly worse, it then answers all calls to ${model.name}. You can undo it under Revisions.`;
    const question = { title: `Promote ${candidate.name}?`, text, action: "Promote" };
    decide(question, { route: "/promote", json: { model: candidate.name }, send: sendPromotion });
  }
  const canRefit = model.importance && !model.dataset_version;
  const title = (own) => (own.dataset === model.dataset ? own.name : `${own.name}, of ${own.dataset}`);
  const decided = deciding.value?.decision;
  return html`
    <p id="refit-rule">${refitRule(model)}</p>
    <div class="fields">
      <${Select} id="candidate" label="Put another model in its place" value=${candidate?.name} disabled=${!candidates.length} onPick=${keepAs("candidate")}
        options=${[["", candidates.length ? "Choose…" : "Save a candidate first"], ...candidates.map((own) => [own.name, title(own)])]} />
      <button type="button" id="promote" disabled=${!candidate} onClick=${promote}>Promote</button>
      ${canRefit && html`<button type="button" id="refit" onClick=${refit}>Refit now</button>`}
    </div>
    <${Status} of=${deciding} doing="Testing the new model against this one…" />
    ${decided && html`<p id="decided" class="notice" role="status">${OUTCOMES[decided.outcome]}. ${inPageWords(decided.reason)}</p>`}
    <${Result} of=${listed}>${(reply) => html`<${Decisions} ...${reply} />`}<//>`;
}
