// The curl and Python calls of a stored model, as text that runs whatever a row holds.

/** JSON with control characters and invisible characters escaped. */
const json = (value) =>
  JSON.stringify(value).replace(
    /[\u007f-\u00a0\u200b-\u200f\u2028-\u202e\u2066-\u2069\ufeff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

const shell = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

function python(value) {
  if (value === null) return "None";
  return Array.isArray(value) ? `[${value.map(python).join(", ")}]` : json(value);
}

/** The key is never written out: both calls read it from NEARKIN_API_KEY. */
export function curlCall(root, model, row, needsKey) {
  return [
    `curl ${shell(new URL(`models/${model}/predict`, root).href)}`,
    ...(needsKey ? ['-H "Authorization: Bearer $NEARKIN_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${shell(json({ rows: [row] }))}`,
  ].join(" \\\n  ");
}

export function pythonCall(root, model, row, needsKey) {
  const cells = Object.entries(row).map(([name, cell]) => `${json(name)}: ${python(cell)}`);
  const comment = needsKey ? "  # Reads the key from NEARKIN_API_KEY." : "";
  return [
    "from nearkin import Client",
    "",
    `client = Client(${json(root.href.replace(/\/$/, ""))})${comment}`,
    `row = {${cells.join(", ")}}`,
    `print(client.predict([row], model=${json(model)})["predictions"])`,
  ].join("\n");
}
