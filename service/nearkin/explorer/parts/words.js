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

// What the page calls the code in a message that is not the name of a control or a figure.
const CODE = {
  a: "this model",
  b: "the other model",
  "rows[0]": "your row",
  per_class: "the table of classes",
  'scaling: "standard"': "standard scaling",
  'metric: "learned"': "the learned metric",
  '"metric": "learned"': "the learned metric",
};
// A message has code in backticks. It quotes the user's own text as Python does, which stays as it is.
const CODE_OR_QUOTED = /`([^`]+)`|(?<!\w)(['"])(?:\\.|[^\\])*?(?:\2(?!\w)|…)/g;

function nameOf(code) {
  if (Object.hasOwn(CODE, code)) return CODE[code];
  if (Object.hasOwn(FIGURES, code)) return FIGURES[code];
  const field = code.split(".").at(-1);
  return `“${Object.hasOwn(LABELS, field) ? LABELS[field] : code.replaceAll("_", " ")}”`;
}

/** An error of the server, with the page's labels in place of the API's names. */
export function inPageWords(message) {
  const text = message.replace(CODE_OR_QUOTED, (whole, code) => (code ? nameOf(code) : whole));
  return text.charAt(0).toUpperCase() + text.slice(1);
}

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
  const { features, goal, threshold, positive_label, abstain, dataset_version } = fields;
  const parts = [
    describeVoting(fields),
    features && `${features.length} of the columns`,
    threshold !== undefined && `threshold ${threshold}${positive_label === undefined ? "" : ` for ${positive_label}`}`,
    goal && "follows a goal",
    abstain && "may abstain",
    dataset_version && `pinned to version ${dataset_version}`,
  ];
  return parts.filter(Boolean).join(", ");
}
