// The server's messages in the page's words. A message states a fact, and then gives advice.

import { FIGURES, LABELS } from "./words.js";

const TYPES = "number category text date id ignore".split(" ");
// The options that each kind of control sets. A view lists the kinds that it has on show.
const CONTROLS = {
  reading: "format delimiter decimal encoding skip header sheet day_first".split(" "),
  markers: ["missing"],
  types: [...TYPES, "target", "task"],
  test: ["validation", "group", "from"],
  settings: [
    ..."target task features k metric scaling weighting validation group from positive_label threshold".split(" "),
    ..."goal confidence objective by abstain farthest min_probability max_distance".split(" "),
  ],
};
// Code that names a thing on the page, and not an option.
const THINGS = {
  ...FIGURES,
  tpr: "TPR",
  tnr: "TNR",
  fnr: "FNR",
  a: "this model",
  b: "the other model",
  "rows[0]": "your row",
  per_class: "the table of classes",
};
// Options that have no label, and options with a value.
const PHRASES = {
  folds: "the number of folds",
  test_fraction: "test share",
  'scaling: "standard"': "standard scaling",
  'metric: "learned"': "the learned metric",
  '"metric": "learned"': "the learned metric",
};
const REWORDED = [
  [/list (it|the column) under (?=<type)/g, "give $1 the type "],
  [/send (.*), or null if/g, "type $1, or nothing if"],
  [/\b(is|are) null\b/g, "cannot be worked out"],
];

// A message has code in backticks. It quotes the user's own text as Python does, which stays as it is.
const CODE_OR_QUOTED = /`([^`]+)`|(?<!\w)(['"])(?:\\.|[^\\])*?(?:\2(?!\w)|…)/g;
// An option with no control, a setting of the server, or a route.
const OUT_OF_REACH = /<absent \d+>|NEARKIN_|(^| )\/[a-z]/;
const BEFORE_CLAUSE = /(?=; |, or |, and )/;

const lookUp = (table, name) => (Object.hasOwn(table, name) ? table[name] : undefined);
const fieldOf = (code) => (lookUp(PHRASES, code) ? code.match(/\w+/)[0] : code.split(".").at(-1));

function nameOf(code) {
  const label = TYPES.includes(code) ? code : lookUp(LABELS, fieldOf(code));
  return lookUp(THINGS, code) ?? lookUp(PHRASES, code) ?? (label && `“${label}”`);
}

/** Whether the page has a word for all the code in the fact that a message starts with. */
export function hasWordsFor(message) {
  const masked = message.replace(CODE_OR_QUOTED, (_, code) => (code && !nameOf(code) ? "`" : ""));
  return !masked.split("; ")[0].includes("`");
}

/** End a sentence before its first advice that cannot be followed. Later clauses may lean on that one. */
function withinReach(sentence, place) {
  const clauses = sentence.replace(/\.$/, "").split(BEFORE_CLAUSE);
  const firstAdvice = place > 0 ? 0 : clauses.findIndex((clause) => clause.startsWith("; "));
  const firstOut = clauses.findIndex((clause) => OUT_OF_REACH.test(clause));
  if (firstAdvice < 0 || firstOut < 0) return [sentence];
  // The fact always stays. If it is about an option with no control, then so is its advice.
  const kept = clauses.slice(0, Math.max(firstAdvice, firstOut));
  return kept.length ? [`${kept.join("")}.`] : [];
}

/** A message with the page's labels in place of the API's names, and only the advice that `controls` can follow. */
export function inPageWords(message, controls = []) {
  const options = controls.flatMap((kind) => CONTROLS[kind]);
  const held = [];
  const masked = message.replace(CODE_OR_QUOTED, (whole, code) => {
    const isAbsent = code && !lookUp(THINGS, code) && !options.includes(fieldOf(code));
    held.push(code ? (nameOf(code) ?? `“${code.replaceAll("_", " ")}”`) : whole);
    return `<${isAbsent ? "absent" : TYPES.includes(code) ? "type" : "held"} ${held.length - 1}>`;
  });
  const kept = masked
    .split(/(?<=\.) (?=[A-Z<])/)
    .flatMap(withinReach)
    .join(" ");
  const text = REWORDED.reduce((own, [from, to]) => own.replace(from, to), kept).replace(
    /<(?:absent|type|held) (\d+)>/g,
    (whole, place) => held[place] ?? whole,
  );
  return text.replace(/^(?!k )./, (first) => first.toUpperCase());
}
