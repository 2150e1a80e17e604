// Moving between the sections of a long view.

import { go } from "../state/address.js";
import { isIdle } from "../state/busy.js";
import { useLayoutEffect } from "../vendor/hooks.js";
import { html } from "./html.js";

const INPUT_EVENTS = ["wheel", "pointerdown", "keydown"];

/** Open at the section `id`, and stay there while the results above it arrive, unless the user takes over. */
export function useOpeningStep(id, isDrawn = true) {
  useLayoutEffect(() => {
    const section = [...document.querySelectorAll("main section")].slice(1).find((own) => own.id === id);
    if (!isDrawn || !section) return;
    const control = new AbortController();
    const observer = new ResizeObserver(() => {
      section.scrollIntoView();
      if (isIdle()) stop();
    });
    function stop() {
      observer.disconnect();
      control.abort();
    }
    observer.observe(document.body);
    for (const type of INPUT_EVENTS) addEventListener(type, stop, { signal: control.signal, passive: true });
    return stop;
  }, [isDrawn]);
}

/** Each of `steps` starts with a section's id and its title. */
export function StepLinks({ steps }) {
  function jump(id) {
    const section = document.getElementById(id);
    section.focus({ preventScroll: true });
    go({ step: id });
    section.scrollIntoView();
  }
  return html`<nav id="steps" aria-label="Steps">
    ${steps.map(([id, title], i) => html`<button type="button" onClick=${() => jump(id)}>${i + 1}. ${title}</button>`)}
  </nav>`;
}
