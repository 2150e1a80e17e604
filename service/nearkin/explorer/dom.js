// Building the page. Strings become text nodes, and nothing here parses markup.

export const $ = (id) => document.getElementById(id);

export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** A table that scrolls by itself. Each row is an array of cells, the first being its header. */
export function table(caption, head, rows) {
  const line = ([first, ...rest]) =>
    el("tr", {}, el("th", { scope: "row" }, first), ...rest.map((cell) => el("td", {}, cell)));
  const top = el("tr", {}, ...head.map((name) => el("th", { scope: "col" }, name)));
  const body = el("tbody");
  for (const row of rows) body.append(line(row));
  const whole = el("table", {}, el("caption", {}, caption), el("thead", {}, top), body);
  return el("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: caption }, whole);
}

/** Fill a select with [value, text] pairs. */
export function setOptions(select, pairs, chosen) {
  select.replaceChildren();
  for (const [value, text] of pairs) select.add(new Option(text, value));
  if (chosen !== undefined) select.value = chosen;
}

/** A bar that shows an interval within 0 to 1, with a label beside it. */
export function bar(low, high, text) {
  const fill = el("i");
  Object.assign(fill.style, { marginLeft: `${100 * low}%`, width: `${100 * (high - low)}%` });
  return el("span", {}, el("span", { className: "bar", ariaHidden: "true" }, fill), text);
}

export function showWarnings(list, warnings) {
  const messages = new Set(warnings.map((warning) => warning.message));
  list.replaceChildren(...[...messages].map((message) => el("li", {}, message)));
}

/** A measured figure: three decimals for a rate, and four digits for what is larger or smaller. */
export function figure(value) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  return size === 0 || (size >= 0.001 && size < 10) ? value.toFixed(3) : String(rounded(value));
}

export const rounded = (value) => Number(value.toPrecision(4));
export const count = (value) => value.toLocaleString("en");
export const span = (ends) => (ends ? `${figure(ends[0])} to ${figure(ends[1])}` : "–");

/** A name like `wanted` that the API allows and that is not among `taken`. */
export function freeName(wanted, taken) {
  const base = wanted.replace(/[^\w.-]+/g, "_").replace(/^[._-]+/, "").slice(0, 56) || "data";
  let name = base;
  for (let n = 2; taken.includes(name); n++) name = `${base}-${n}`;
  return name;
}

/**
 * Return a function that runs work for one part of the page, showing that it is busy and any
 * error. Starting work aborts the signal of the work before it.
 */
export function worker(part) {
  const alert = part.querySelector(".error");
  let current;
  return async (work) => {
    current?.abort();
    const own = (current = new AbortController());
    part.ariaBusy = "true";
    alert.textContent = "";
    try {
      await work(own.signal);
    } catch (error) {
      if (!own.signal.aborted) alert.textContent = error.message;
    } finally {
      if (own === current) part.ariaBusy = "false";
    }
  };
}
