// Drawing a result: its progress, its error, or its value.

import { useLayoutEffect, useRef } from "../vendor/hooks.js";
import { html } from "./html.js";
import { inPageWords } from "./messages.js";
import { describeWarning } from "./warnings.js";

/** With `isAnswer`, it answers something that the user has just done, which may have been far from here. */
export function Problem({ text, controls, retry, isAnswer }) {
  const line = useRef();
  useLayoutEffect(() => {
    if (isAnswer) line.current?.scrollIntoView({ block: "nearest" });
  }, [text]);
  if (!text) return null;
  return html`<p class="error" role="alert" ref=${line}>
    ${inPageWords(text, controls)} ${retry && html`<button type="button" class="quiet" onClick=${retry}>Try again</button>`}
  </p>`;
}

/** `controls` are the kinds that an error's advice may name. */
export function Status({ of, controls, doing = "Working…" }) {
  if (!of.busy)
    return html`<${Problem} text=${of.error?.message} controls=${controls} retry=${of.error?.code === "invalid_input" ? null : of.retry} isAnswer=${Boolean(of.run)} />`;
  return html`<p class="working" aria-busy="true">
    ${doing} ${of.progress !== undefined && html`<progress value=${of.progress} aria-label=${doing} />`}
  </p>`;
}

/** `children` is a function of the value. The space stays while the next value loads, so nothing jumps. */
export function Result({ of, controls, doing, children, ...rest }) {
  const box = useRef();
  const minHeight = of.busy && box.current ? `${box.current.offsetHeight}px` : "";
  return html`<div class="result" ...${rest} ref=${box} style=${{ minHeight }}>
    <${Status} of=${of} controls=${controls} doing=${doing} />
    ${of.value !== undefined && children(of.value)}
  </div>`;
}

/** `shown` are warnings that stand elsewhere on the page. `controls` are the kinds that advice may name. */
export function Warnings({ of = [], shown = [], controls }) {
  const isNews = ({ code, message }) => !shown.some((own) => own.code === code && own.message === message);
  const messages = [...new Set(of.filter(isNews).map((own) => describeWarning(own, controls)))].filter(Boolean);
  return messages.length > 0 && html`<ul class="warnings">${messages.map((text) => html`<li>${text}</li>`)}</ul>`;
}

export function Section({ id, step, title, children }) {
  return html`<section id=${id} tabindex="-1" aria-labelledby="${id}-title">
    <h2 id="${id}-title">${step && html`<span>${step}</span>`}${title}</h2>
    ${children}
  </section>`;
}
