// The page's words for the API's figures and fields, and for the server's messages about them.

export const FIGURES = {
  recall: "Recall (TPR)",
  fpr: "False-positive rate",
  precision: "Precision",
  npv: "Negative predictive value",
  f1: "F1",
  accuracy: "Accuracy",
  error_rate: "Error rate",
  balanced_accuracy: "Balanced accuracy",
  macro_f1: "Macro F1",
  roc_auc: "ROC AUC",
  average_precision: "Average precision",
  brier: "Brier score",
  log_loss: "Log loss",
  mcc: "Matthews' coefficient",
  rmse: "RMSE",
  mse: "MSE",
  mae: "MAE",
  r2: "R²",
};

export const LABELS = {
  format: "Format",
  delimiter: "Separator",
  decimal: "Decimal mark",
  encoding: "Encoding",
  skip: "Lines to skip",
  header: "Header row",
  sheet: "Sheet",
  missing: "Missing markers",
  target: "Column to predict",
  task: "Task",
  k: "Neighbors (k)",
  metric: "Metric",
  scaling: "Scaling",
  weighting: "Votes",
  features: "Columns in use",
  validation: "Test by",
  group: "Keep together",
  from: "Test from",
  positive_label: "Positive class",
  threshold: "Threshold",
  goal: "Goal",
  confidence: "Holds for",
  objective: "Tune for",
  by: "Split by",
  abstain: "Abstain",
  farthest: "Farthest share",
  min_probability: "Least vote share",
  max_distance: "Greatest distance",
  where: "Filter",
  row_weights: "Row weights",
  class_weights: "Class weights",
  ties: "Tied distances",
  vote_ties: "Tied votes",
  strict: "Strict threshold",
  costs: "Costs",
  coverage: "Coverage",
  adaptive: "Adaptive coverage",
  dataset_version: "Pinned to version",
};

export const TASKS = { classification: "classification", regression: "regression", none: "search only" };

const PHRASES = [
  [/set `id` to it or list it under /g, "give it the type `id` or "],
  [/validate with folds that have it as their `group`/g, "choose it under `group`"],
  [/take the column out of `number`/g, "give the column another type"],
  [/list (it|them|the column) under (?=`(ignore|number|category|text|date|id)`)/g, "give $1 the type "],
  [/listed under `/g, "of the type `"],
  [/(?:set `header` to false)/g, "set `header` to no"],
  [/leave (.*?) out of `features`/g, "untick $1 under Columns"],
  [/; try (\w+) ones in `grid\.k`/g, "; try $1 ones by hand"],
  [/ with POST \/datasets\/\S+\/restore/g, " under Versions"],
  [/; weigh `score` against `answered` in `results`/g, ""],
  [/;? ?\(?\/evaluate (on one of them )?says why( it is undefined)?\)?/g, ""],
  [/In `per_class`, /g, ""],
  [/^`a` /g, "This model "],
  [/`a`/g, "this model"],
  [/`b`/g, "the other model"],
  [/\b(is|are) null\b/g, "$1 undefined"],
  [/\bsend\b/g, "use"],
  [/`\w+\.(farthest|min_probability|max_distance|from)`/g, "`$1`"],
  [/`scaling: "standard"`/g, "standard scaling"],
  [/`rows\[0\]` has (.*); use (.*), or null if/g, "Your row has $1; use $2, or leave the cell empty if"],
  [
    /`folds` is (\d+) but (.*); use no more folds than that/g,
    "There are $1 folds but $2; change `validation` or `group`",
  ],
  [/leave the goal's `confidence` out/g, "set `confidence` to the test rows"],
  [/,? and PUT \/\S+ makes one|; GET \/\S+ lists them/g, ""],
  [/`"?metric"?: "learned"`|`"metric": "learned"`/g, "the learned metric"],
];
// The server quotes the user's own text as Python does, and ends a long one with an ellipsis.
const FIELD_OR_QUOTED = /`([^`]+)`|(?<!\w)(['"])(?:\\.|[^\\])*?(?:\2(?!\w)|…)/g;

function nameOf(field) {
  if (Object.hasOwn(FIGURES, field)) return FIGURES[field];
  return `“${Object.hasOwn(LABELS, field) ? LABELS[field] : field.replaceAll("_", " ")}”`;
}

/** Reword a message of the server. The user's text is set aside meanwhile, so that it stays as it is. */
export function inPageWords(message) {
  const quoted = [];
  const bare = message.replace(FIELD_OR_QUOTED, (whole, field) => (field ? whole : `'${quoted.push(whole) - 1}'`));
  const phrased = PHRASES.reduce((text, [pattern, words]) => text.replace(pattern, words), bare);
  return phrased.replace(/`([^`]+)`|'(\d+)'/g, (_, field, place) => (field ? nameOf(field) : quoted[place]));
}

/** The API's fields that a message names. */
export const fieldsNamed = (message) => [...message.matchAll(FIELD_OR_QUOTED)].flatMap(([, field]) => field ?? []);

/** A model's distance and voting, in a few words. */
export function describeVoting({ k, metric, scaling, weighting }) {
  const type = metric?.type ?? metric;
  const parts = [
    type && `${type} metric${metric.p === undefined ? "" : ` with p = ${metric.p}`}`,
    k && `k = ${k}`,
    scaling && type !== "learned" && `${scaling === "none" ? "no" : scaling} scaling`,
    weighting && `${weighting} votes`,
  ];
  return parts.filter(Boolean).join(", ") || "the defaults";
}

export function describeModel(fields) {
  const { features, threshold, positive_label, abstain, dataset_version } = fields;
  const parts = [
    describeVoting(fields),
    features && `${features.length} of the columns`,
    threshold !== undefined && `threshold ${threshold}${positive_label === undefined ? "" : ` for ${positive_label}`}`,
    abstain && "may abstain",
    dataset_version && `pinned to version ${dataset_version}`,
  ];
  return parts.filter(Boolean).join(", ");
}
