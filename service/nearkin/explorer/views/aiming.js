// Choosing which column a model predicts, without changing the dataset.

import { Select } from "../parts/controls.js";
import { html } from "../parts/html.js";
import { open } from "../state/address.js";
import { canBeTarget } from "../state/aim.js";
import { only } from "../state/settings.js";

/** Every setting was chosen for the former target, so they all start anew. */
export const aimAt = (at, aim, as) => open({ ...only(at, ["dataset", "version", "off"]), step: "setup", aim, as });

export function Aiming({ settings: { at, dataset } }) {
  const stored = dataset.stored ?? dataset;
  const others = stored.columns.filter(canBeTarget);
  if (!others.length) return null;
  const isNumber = others.some(({ name, type }) => name === at.aim && type === "number");
  const own = stored.target === null ? "" : ` The model does not read ${stored.target}.`;
  return html`<div class="fields">
    <${Select} id="aim" label="This model predicts" value=${dataset.target === stored.target ? "" : dataset.target}
      options=${[["", stored.target ?? "nothing: only search"], ...others.map(({ name }) => name)]}
      onPick=${(name) => aimAt(at, name || undefined)} />
    ${
      isNumber &&
      html`<${Select} id="as" label="As" value=${dataset.task} onPick=${(task) => aimAt(at, at.aim, task)}
      options=${[["regression", "an amount"], ["classification", "one of a few classes"]]} />`
    }
  </div>
  ${dataset.aim && html`<p class="note">The dataset stays as it is.${own}</p>`}`;
}
