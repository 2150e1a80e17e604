// Questions that must be answered before the page goes on.

import { store } from "../state/store.js";
import { useLayoutEffect, useRef } from "../vendor/hooks.js";
import { html } from "./html.js";

const questions = store([]);

/** Resolves to false if the user declines, and otherwise to true or, with `wantsKey`, to the key. */
export const ask = (question) =>
  new Promise((resolve) => questions.set([...questions.get(), { ...question, resolve }]));

export function Dialog() {
  const [question] = questions.useValue();
  const dialog = useRef();
  useLayoutEffect(() => {
    if (!question) return;
    dialog.current.returnValue = "";
    dialog.current.showModal();
  }, [question]);
  if (!question) return null;
  const { title, text, action, wantsKey, resolve } = question;
  function close({ target }) {
    const form = target.querySelector("form");
    resolve(target.returnValue !== "" && (!wantsKey || form.elements.key.value));
    form.reset();
    questions.set(questions.get().slice(1));
  }
  return html`<dialog ref=${dialog} aria-labelledby="question" onClose=${close}>
    <form method="dialog">
      <h2 id="question">${title}</h2>
      <p>${text}</p>
      ${
        wantsKey &&
        html`
        <label>Key <input name="key" type="password" required pattern="[ -~]+" autocomplete="off" /></label>
        <p class="note">It is kept until this tab closes.</p>`
      }
      <div class="fields">
        <button class="primary" value="yes">${action}</button>
        <button value="" formnovalidate autofocus=${!wantsKey}>Cancel</button>
      </div>
    </form>
  </dialog>`;
}
