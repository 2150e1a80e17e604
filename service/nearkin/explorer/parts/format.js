// Numbers, cells and names as text.

export const rounded = (value) => Number(value.toPrecision(4));
export const count = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** A measured figure: three decimals for a rate, and at least four digits for what is larger or smaller. */
export function figure(value) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  if (size >= 1000 && size < 1e15) return count(Math.round(value));
  return size === 0 || (size >= 0.001 && size < 10) ? value.toFixed(3) : String(rounded(value));
}

/** A change, with its sign. */
export const signed = (value, show = figure) => `${value < 0 ? "−" : "+"}${show(Math.abs(value))}`;

export const span = (ends) => (ends ? `${figure(ends[0])} to ${figure(ends[1])}` : "–");

export function asText(cell) {
  if (Array.isArray(cell)) return cell.map(asText).join(", ");
  return typeof cell === "object" && cell !== null ? JSON.stringify(cell) : String(cell ?? "");
}

/** A name like `wanted` that the API allows and that none of `entries` has. */
export function freeName(wanted, entries = []) {
  const base =
    wanted
      .replace(/[^\w.-]+/g, "_")
      .replace(/^[._-]+/, "")
      .slice(0, 56) || "data";
  let name = base;
  for (let n = 2; entries.some((entry) => entry.name === name); n++) name = `${base}-${n}`;
  return name;
}
