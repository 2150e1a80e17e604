// The threshold: what the address asks for, and what a curve says about it.

import { oneOf, toNumber } from "./settings.js";

export const RATE_GOALS = { min_recall: "0.9", min_precision: "0.9", max_fpr: "0.1" };
export const CONFIDENCES = ["0.9", "0.95", "0.99"];
const GOALS = ["f1", "youden", "top_share", "cost", ...Object.keys(RATE_GOALS)];

function readGoal(at) {
  const type = oneOf(at.goal, GOALS, undefined);
  if (type === undefined) return null;
  if (type === "f1" || type === "youden") return { type, goal: { type } };
  const rate = at.rate ?? RATE_GOALS[type] ?? (type === "cost" ? "5" : "0.1");
  const value = toNumber(rate);
  if (type === "cost") {
    const isValid = value > 0 && value < Infinity;
    return {
      type,
      rate,
      ...(isValid ? { goal: { type, fp: 1, fn: value } } : { problem: "The cost must be above 0." }),
    };
  }
  const sure = type === "top_share" ? undefined : oneOf(at.sure, CONFIDENCES, undefined);
  if (!(value >= 0 && value <= 1)) return { type, rate, sure, problem: "The goal's share must be from 0 to 1." };
  return {
    type,
    rate,
    sure,
    goal: { type, value, confidence: type === "top_share" ? undefined : Number(sure) || null },
  };
}

/** The entries of the address that ask for a stored model's goal, or null if the controls cannot show it. */
export function entriesOf({ type, value, fp, fn, confidence = type in RATE_GOALS ? 0.95 : null }) {
  const entries = { goal: type, rate: (fp === 1 ? fn : value)?.toString(), sure: confidence?.toString() };
  const shown = readGoal(entries);
  return shown?.goal && shown.goal.fp === fp && shown.sure === entries.sure ? entries : null;
}

/** Return a `goal`, a `threshold` or a `problem`. With none of them, the likeliest class wins. */
export function readCut({ at, positive, more }) {
  if (positive === undefined || more.costs) return {};
  const goal = readGoal(at);
  if (goal) return goal;
  if (!at.threshold) return more.goal ? { type: "stored", goal: more.goal } : {};
  const threshold = toNumber(at.threshold);
  return Number.isFinite(threshold) ? { threshold } : { problem: "The threshold must be a number, such as 0.3." };
}

/** The counts at a threshold, from a curve that has every distinct score. */
export function countsAt({ thresholds, counts }, threshold, strict) {
  const last = thresholds.findLastIndex((score) => (strict ? score > threshold : score >= threshold));
  return Object.fromEntries(Object.entries(counts).map(([name, values]) => [name, values[Math.max(0, last)]]));
}

/** A short number that flags the same rows as the threshold `score`. Rounding up would lose some. */
export function shortened(score, { thresholds }) {
  const below = thresholds.find((other) => other < score) ?? -Infinity;
  for (let scale = 1e4; scale < 1e13; scale *= 10) {
    const short = [Math.round, Math.floor].map((round) => round(score * scale) / scale).find((own) => own <= score);
    if (short > below) return short;
  }
  return score;
}
