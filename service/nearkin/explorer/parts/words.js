// The page's words for the API's figures and fields.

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
  day_first: "Day first",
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
  dataset_version: "Version of the data",
};

export const TASKS = { classification: "classification", regression: "regression", none: "search only" };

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
    dataset_version && "stays on one version of the data",
  ];
  return parts.filter(Boolean).join(", ");
}
