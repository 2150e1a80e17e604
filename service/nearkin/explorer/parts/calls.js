// The calls that use a stored model, ready to copy.

import { root, usesKey } from "../state/api.js";
import { useKeyedState } from "../state/results.js";
import { curlCall, pythonCall } from "./call-text.js";
import { html } from "./html.js";

function Call({ id, language, text }) {
  const [notice, setNotice] = useKeyedState(text, "");
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setNotice("Copied.");
    } catch {
      // Browsers give the clipboard only to pages on HTTPS or on the same machine.
      getSelection().selectAllChildren(document.getElementById(id));
      setNotice("The call is selected; copy it with your keyboard or menu.");
    }
  }
  return html`
    <h3>
      ${language}
      <button type="button" aria-label="Copy the ${language} call" onClick=${copy}>Copy</button>
      <span class="note" role="status">${notice}</span>
    </h3>
    <pre id=${id} tabindex="0">${text}</pre>`;
}

export const Calls = ({ name, row }) => html`
  <${Call} id="curl" language="curl" text=${curlCall(root, name, row, usesKey.get())} />
  <${Call} id="python" language="Python" text=${pythonCall(root, name, row, usesKey.get())} />`;
