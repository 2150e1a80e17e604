// Which way a figure is better.

const LOWER_IS_BETTER = ["fpr", "error_rate", "risk", "brier", "log_loss", "rmse", "mse", "mae"];

/** A figure's value as a number that is higher when it is worse, or undefined if there is none. */
export function lossOf(name, value) {
  if (value === null || value === undefined) return undefined;
  return LOWER_IS_BETTER.includes(name) ? value : -value;
}
