// The view of a dataset: the steps from its columns to a stored model.

import { html } from "../parts/html.js";
import { Section, Status } from "../parts/result.js";
import { StepLinks, useOpeningStep } from "../parts/steps.js";
import { useAimed } from "../state/aim.js";
import { pathOf } from "../state/api.js";
import { useRun, useSettings } from "../state/run.js";
import { useStored } from "../state/stored.js";
import { aimAt } from "./aiming.js";
import { Data } from "./data.js";
import { Evaluation } from "./evaluation.js";
import { Mistakes } from "./mistakes.js";
import { Query } from "./query.js";
import { Saving } from "./saving.js";
import { Setup } from "./setup.js";

const STEPS = [
  ["data", "Check the data", Data],
  ["setup", "Set the model", Setup],
  ["evaluation", "See how well it does", Evaluation],
  ["mistakes", "Find where it fails", Mistakes],
  ["query", "Try a row", Query],
  ["saving", "Save and call it", Saving],
];
const SEARCH_STEPS = [STEPS[0], ["setup", "Set the distance", Setup], ["query", "Find similar rows", Query]];

function Steps({ at, dataset }) {
  const settings = useSettings(at, dataset);
  const run = useRun(settings);
  useOpeningStep(at.step);
  const steps = dataset.task === "none" ? SEARCH_STEPS : STEPS;
  const sections = steps.map(
    ([id, title, Step], i) =>
      html`<${Section} key=${id} id=${id} step=${i + 1} title=${title}><${Step} settings=${settings} run=${run} /><//>`,
  );
  return html`<${StepLinks} steps=${steps} />${sections}`;
}

function Aimed({ at, stored }) {
  const found = useAimed(at, stored);
  if (found.value) return html`<${Steps} at=${at} dataset=${found.value} />`;
  return html`
    <${Status} of=${found} doing="Reading ${at.aim}…" />
    ${found.error && html`<button type="button" onClick=${() => aimAt(at)}>Predict another column</button>`}`;
}

export function Workspace({ at }) {
  const described = useStored(pathOf("datasets", at.dataset), at.version);
  const isAbsent = described.error?.code === "not_found" && !at.version;
  const error = isAbsent ? new Error(`There is no dataset '${at.dataset}'.`) : described.error;
  return html`
    <${Status} of=${{ ...described, error }} />
    ${described.value && html`<${Aimed} at=${at} stored=${described.value} />`}`;
}
