// Drawing the Vega-Lite specs that /plots gives.

import { useBusy } from "../state/busy.js";
import { useEffect, useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { html } from "./html.js";
import { Result, Status } from "./result.js";
import { FIGURES, LABELS } from "./words.js";

// `ast` makes Vega interpret expressions, since the page's security policy forbids eval.
const OPTIONS = { renderer: "svg", actions: false, ast: true, defaultStyle: false, tooltip: false };

let library;

/** Load Vega, which is large, only when a chart is wanted. */
function loadLibrary() {
  library ??= new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = new URL("../vega.js", import.meta.url);
    script.onload = resolve;
    script.onerror = () => {
      library = undefined;
      reject(new Error("The chart library did not load; check the server, and reload the page."));
    };
    document.head.append(script);
  });
  return library;
}

/** Some charts name the API's fields, in the parameter that holds all their texts. */
function relabelled(spec) {
  const [texts, ...others] = spec.params;
  const value = { ...texts.value };
  if (spec.description === "Abstaining") value.series = value.series.map((name) => LABELS[name]);
  if (["Score against k", "Live performance"].includes(spec.description)) value.y = FIGURES[value.y];
  return { ...spec, params: [{ ...texts, value }, ...others] };
}

/** `point` replaces the rows of the chart's marker, without drawing the rest again. */
export function Drawing({ spec, point }) {
  const figure = useRef();
  const [drawn, setDrawn] = useState({});
  const own = drawn.spec === spec ? drawn : { busy: true };
  useBusy(own.busy);
  useLayoutEffect(() => {
    const holder = figure.current.appendChild(document.createElement("div"));
    const embedding = loadLibrary().then(() => window.vegaEmbed(holder, relabelled(spec), OPTIONS));
    const report = (outcome) => holder.isConnected && setDrawn({ spec, ...outcome });
    embedding.then(
      ({ view }) => report({ view }),
      (error) => report({ error }),
    );
    return () => {
      holder.remove();
      embedding.then(({ view }) => view.finalize(), Boolean);
    };
  }, [spec]);
  useLayoutEffect(() => {
    if (point) own.view?.data("point", point).runAsync();
  }, [own.view, JSON.stringify(point)]);
  return html`<${Status} of=${own} doing="Drawing…" /><figure ref=${figure} aria-label=${spec.description} />`;
}

export function Chart({ of, id, point }) {
  useEffect(() => {
    loadLibrary().catch(Boolean); // The drawing tries again, and shows the error.
  }, []);
  return html`<${Result} of=${of} id=${id} class="result chart">
    ${(spec) => html`<${Drawing} spec=${spec} point=${point} />`}
  <//>`;
}
