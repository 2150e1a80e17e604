// Drawing the Vega-Lite specs that /plots gives.

// `ast` makes Vega interpret expressions, since the page's security policy forbids eval.
const OPTIONS = { renderer: "svg", actions: false, ast: true, defaultStyle: false, tooltip: false };

const drawn = new Map();
let library;

/** Load Vega, which is large, without holding up the page. */
export function loadLibrary() {
  library ??= new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = new URL("vega.js", import.meta.url);
    script.onload = resolve;
    script.onerror = () => {
      library = undefined;
      reject(new Error("The chart library did not load; check the server, and try again."));
    };
    document.head.append(script);
  });
  return library;
}

export async function draw(figure, spec, signal) {
  await loadLibrary();
  const holder = document.createElement("div");
  const { view } = await window.vegaEmbed(holder, spec, OPTIONS);
  if (signal.aborted) view.finalize();
  signal.throwIfAborted();
  clear(figure);
  drawn.set(figure, { view, spec });
  figure.ariaLabel = spec.description;
  figure.append(holder);
}

export function clear(figure) {
  drawn.get(figure)?.view.finalize();
  drawn.delete(figure);
  figure.replaceChildren();
}

/** Replace one dataset of a chart with what `change` makes of its first rows. */
export function update(figure, dataset, change) {
  const chart = drawn.get(figure);
  if (!chart) return;
  chart.view.data(dataset, change(chart.spec.datasets[dataset]));
  chart.view.runAsync();
}
