// Draws the view that the address names.

import { Dialog } from "./parts/dialog.js";
import { html } from "./parts/html.js";
import { Status } from "./parts/result.js";
import { address, open } from "./state/address.js";
import { askForKey, call, usesKey } from "./state/api.js";
import { useResult } from "./state/results.js";
import { mayWrite, refresh } from "./state/stored.js";
import { useLayoutEffect } from "./vendor/hooks.js";
import { render } from "./vendor/preact.js";
import { Corrections } from "./views/corrections.js";
import { Home } from "./views/home.js";
import { Model } from "./views/model.js";
import { picked } from "./views/upload.js";
import { Workspace } from "./views/workspace.js";

async function changeKey() {
  if (await askForKey("Enter the key to use from now on.")) location.reload();
}

async function learnRights() {
  mayWrite.set((await call("GET", "datasets")).may_write);
  return true;
}

function Page() {
  const at = address.useValue();
  usesKey.useValue();
  const rights = useResult("rights", learnRights);
  const View = at.dataset ? Workspace : at.model ? Model : Home;
  const name = at.dataset ?? at.model;
  useLayoutEffect(() => {
    document.title = name ? `${name} · nearkin` : "nearkin explorer";
    return () => scrollTo(0, 0);
  }, [View, name]);
  return html`
    <header>
      <h1><a href="#"><img src="explorer/icon.svg" alt="" width="28" height="28" /> nearkin</a></h1>
      <nav aria-label="Links">
        ${name && html`<a href="#">Datasets and models</a>`}
        ${rights.value && !mayWrite.get() && html`<span class="note">This key can only read.</span>`}
        ${usesKey.get() && html`<button type="button" class="quiet" onClick=${changeKey}>Change key</button>`}
        <a href="docs">API reference</a>
      </nav>
    </header>
    <main>${rights.value ? html`<${View} key=${name} at=${at} />` : html`<${Status} of=${rights} />`}</main>
    <${Corrections} />
    <${Dialog} />`;
}

// Others may have written while this window was in the background.
addEventListener("focus", () => refresh());

// Accept a drop anywhere on the page. Otherwise the browser would navigate to the file.
addEventListener("dragover", (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
});
addEventListener("drop", (event) => {
  if (event.defaultPrevented || !event.dataTransfer.files.length) return;
  event.preventDefault();
  if (!mayWrite.get()) return;
  picked.set(event.dataTransfer.files[0]);
  open({});
});

render(html`<${Page} />`, document.getElementById("page"));
