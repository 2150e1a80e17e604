// The settings in force, as the address and the dataset give them. Controls are drawn from these, and
// requests are made of them. Where an entry is not valid, a `problem` takes the place of the fields.

import { unpack } from "./address.js";

export const METRICS = "learned euclidean manhattan chebyshev minkowski cosine mahalanobis gower hamming".split(" ");
export const SCALINGS = ["none", "standard", "minmax"];
export const WEIGHTINGS = ["uniform", "distance", "triangular", "gaussian"];
export const VOTING = ["k", "metric", "scaling", "weighting"];
export const LIMITS = ["farthest", "min_probability", "max_distance"];

// With more of the rows than this, a class is not clearly the rarer of two.
const RARE_SHARE = 0.45;
// Above this many rows, testing each against all others is too slow to explore with.
const MOST_ROWS_LEFT_OUT = 50_000;

export const isFeature = ({ type }) => ["number", "vector", "category", "text", "date"].includes(type);
/** Whether a request that lists no features uses the column. */
export const isUsual = (column, isLearned) => isFeature(column) && (isLearned || column.type !== "date");
export const oneOf = (text, allowed, usual) => (allowed.includes(text) ? text : usual);
/** A comma is a decimal mark, unless it could also group thousands, as in 1,250. That is no number. */
export function toNumber(text) {
  const own = text.trim();
  return own === "" || /^[+-]?[1-9]\d{0,2},\d{3}$/.test(own) ? Number.NaN : Number(own.replace(",", "."));
}

const nVoters = ({ n_rows, n_unlabelled }) => n_rows - n_unlabelled;

/** A copy of `fields` with just the `names` that it has. */
export const only = (fields, names) =>
  Object.fromEntries(names.filter((name) => fields[name] !== undefined).map((name) => [name, fields[name]]));

/** The server tests a learned metric on five folds in place of leave-one-out, so the two are one choice. */
export function readTest(at, dataset, isLearned) {
  const names = dataset.columns.filter(({ type }) => type !== "target").map(({ name }) => name);
  const usual = nVoters(dataset) > MOST_ROWS_LEFT_OUT && !dataset.time && !dataset.group ? "holdout" : "auto";
  const types = ["auto", ...(isLearned ? [] : ["leave_one_out"]), "kfold", "holdout", "time"];
  const asked = oneOf(at.test, ["leave_one_out", ...types], usual);
  const group = oneOf(at.group, names, undefined);
  const type = oneOf(asked === "auto" && group !== undefined ? "leave_one_out" : asked, types, "kfold");
  if (type !== "time") {
    const sent = isLearned && type === "kfold" ? "leave_one_out" : type;
    return { types, type, group, validation: { type: sent, group } };
  }
  const time = oneOf(at.time, names, undefined);
  const from = at.from ? (Number.isFinite(toNumber(at.from)) ? Number(at.from) : at.from) : undefined;
  if (time === undefined) return { types, type, problem: "Choose the column that orders the rows in time." };
  return { types, type, time, validation: { type, column: time, from } };
}

/** Of two classes, 1 or true is positive as in the API, and so is any second class unless the first is clearly rarer. */
export function usualPositive({ classes, class_counts }) {
  if (classes?.length !== 2) return undefined;
  const isCoded = classes[1] === true || classes[1] === 1;
  const [first, second] = class_counts;
  return classes[!isCoded && first < RARE_SHARE * (first + second) ? 0 : 1];
}

/** While the user has set none of these fields, they are open, and on show are those that the server has `chosen`. */
function readVoting(asked, dataset, features, chosen) {
  const isOpen = dataset.task !== "none" && VOTING.every((name) => !asked[name]);
  const at = isOpen && chosen && chosen.metric !== "learned" ? { ...chosen, k: String(chosen.k) } : asked;
  const has = (type) => features.some((column) => column.type === type);
  const canLearn = dataset.task !== "none";
  const metrics = canLearn ? METRICS : METRICS.slice(1);
  const metric = oneOf(at.metric, metrics, canLearn ? "learned" : has("text") ? "cosine" : "euclidean");
  const isLearned = metric === "learned";
  const usualK = isLearned ? undefined : Math.max(1, Math.min(nVoters(dataset) > 200 ? 15 : 5, nVoters(dataset) - 1));
  return {
    isOpen,
    metrics,
    metric,
    isLearned,
    p: at.p ?? "3",
    k: at.k ? toNumber(at.k) : usualK,
    scaling: isLearned ? undefined : oneOf(at.scaling, SCALINGS, has("number") || has("date") ? "standard" : "none"),
    weighting: oneOf(at.weighting, WEIGHTINGS, isLearned ? undefined : "uniform"),
  };
}

function readAbstain(at, { task }) {
  const usable = LIMITS.filter((name) => task === "classification" || (task !== "none" && name !== "min_probability"));
  const limits = usable.filter((name) => at[name]).map((name) => [name, toNumber(at[name])]);
  return limits.length ? Object.fromEntries(limits) : undefined;
}

function findProblem({ k, metric, p }, abstain = {}, features) {
  const { farthest = 0.5, min_probability = 0, max_distance = 0 } = abstain;
  if (!features.length) return "Tick at least one column to use.";
  if (k !== undefined && !(Number.isInteger(k) && k >= 1)) return "k must be a whole number, 1 or more.";
  if (metric === "minkowski" && p !== "inf" && !(toNumber(p) === 0 || toNumber(p) >= 0.1)) {
    return "The exponent must be 0, at least 0.1, or inf.";
  }
  if (!(farthest > 0 && farthest < 1)) return "The farthest share must be above 0 and below 1, such as 0.05.";
  if (!(min_probability >= 0 && min_probability <= 1)) return "The least vote share must be from 0 to 1.";
  if (!(max_distance >= 0 && max_distance < Infinity)) return "The greatest distance must be 0 or more.";
  return undefined;
}

/** The ticked columns, in the order of a reopened model if it has its own. */
function readFeatures(dataset, unused, order) {
  const used = dataset.columns.filter((column) => isFeature(column) && !unused.has(column.name));
  const place = ({ name }) => (Array.isArray(order) && order.includes(name) ? order.indexOf(name) : used.length);
  return used.sort((a, b) => place(a) - place(b));
}

/** `chosen` is the `spec` with which the server has answered the fields `unchosen`, once it has. */
export function readSettings(at, dataset, chosen, usualLabel = usualPositive(dataset)) {
  // `more` has the fields of a reopened model that the page has no control for.
  const more = unpack(at.more, {});
  const off = unpack(at.off, []);
  const test = readTest(at, dataset, oneOf(at.metric, METRICS, "learned") === "learned");
  const features = readFeatures(dataset, new Set([...off, test.group]), more.features);
  const voting = readVoting(at, dataset, features, chosen);
  const abstain = readAbstain(at, dataset);
  const positive = dataset.classes?.find((label) => String(label) === at.positive) ?? usualLabel;
  const problem = findProblem(voting, abstain, features);
  const usual = dataset.columns.filter((column) => isUsual(column, voting.isOpen || voting.isLearned));
  const isAll = !more.features && features.length === usual.length && usual.every((own) => features.includes(own));
  const p = voting.metric !== "minkowski" ? undefined : voting.p === "inf" ? "inf" : toNumber(voting.p);
  const model = {
    dataset: dataset.name,
    dataset_version: at.version ? dataset.version : undefined,
    ...dataset.aim,
    features: isAll ? undefined : features.map(({ name }) => name),
    ...(!voting.isOpen && {
      metric: { ...(more.metric?.type === voting.metric && more.metric), type: voting.metric, p },
      ...only(voting, ["k", "scaling", "weighting"]),
    }),
    ...only(more, ["where", "row_weights", "class_weights", "ties", "vote_ties"]),
  };
  const scoring = { positive_label: positive, abstain };
  const tested = !problem && !test.problem && dataset.task !== "none" && { ...model, validation: test.validation };
  const unchosen = tested && !voting.isOpen && voting.isLearned ? { ...tested, k: undefined } : tested;
  return {
    ...{ at, dataset, more, off, test, features, voting, positive, abstain, problem, scoring, chosen },
    model: !problem && model,
    unchosen,
    // Each fold chooses a k of its own. To type the k that was chosen is to keep the model, and so its figures.
    tested: voting.k === chosen?.k ? unchosen : tested,
  };
}
