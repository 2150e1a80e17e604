// Questions that must be answered before the page goes on.

import { store } from "../state/store.js";
import { useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { html } from "./html.js";

// The second tap of a double tap must not answer a question that the first one has only just opened.
const UNREAD_MS = 400;

const questions = store([]);

/** A mouse says so when a click is the second of a double click, however slow. */
const ignoreRepeat = (event) => event.detail > 1 && event.preventDefault();

/** Resolves to false if the user declines, and otherwise to true or, with `wantsKey`, to the key. */
export const ask = (question) =>
  new Promise((resolve) => questions.set([...questions.get(), { ...question, resolve }]));

export function Dialog() {
  const [question] = questions.useValue();
  const dialog = useRef();
  const [read, setRead] = useState();
  useLayoutEffect(() => {
    if (!question) return;
    dialog.current.returnValue = "";
    dialog.current.showModal();
    const timer = setTimeout(() => setRead(question), UNREAD_MS);
    return () => clearTimeout(timer);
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
      <div class="fields" onClick=${ignoreRepeat}>
        <button class="primary" value="yes" disabled=${!wantsKey && read !== question}>${action}</button>
        <button value="" formnovalidate autofocus=${!wantsKey}>Cancel</button>
      </div>
    </form>
  </dialog>`;
}
