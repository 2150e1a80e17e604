// The results that several steps of the workspace draw from.

import { useComputed } from "./computed.js";
import { only } from "./settings.js";
import { countsAt, readCut, shortened } from "./threshold.js";

const MAX_POINTS = 20_000;
export const DRAG_MS = 150;

/**
 * `base` is the first evaluation, which does the search and any learning. `rule` is a result whose
 * value has the decision fields in force. `counts` follow the threshold with no request.
 */
export function useRun(settings) {
  const { dataset, tested, scoring, positive, more } = settings;
  const base = useComputed(dataset, "evaluate", tested, { asJob: true });
  const scored = tested && { ...tested, ...scoring };
  const forCurve = positive !== undefined && scored && { ...scored, max_points: MAX_POINTS };
  const traced = useComputed(dataset, "curves", forCurve, { after: base });
  const curve = traced.value?.n < MAX_POINTS ? traced.value.curves[0] : undefined;

  const cut = readCut(settings);
  const solved = useComputed(dataset, "thresholds", cut.goal && scored && { ...scored, goal: cut.goal }, {
    after: traced,
  });
  const found = solved.value?.threshold;
  const threshold = found !== undefined && curve ? shortened(found, curve) : (found ?? cut.threshold);
  const isOpen = cut.problem || (cut.goal && !solved.value);
  const decision = { ...scoring, threshold, ...only(more, cut.goal ? [] : ["strict", "costs"]) };
  const rule = isOpen ? { busy: solved.busy } : { value: decision };

  const decided = tested && { ...tested, ...decision };
  const evaluation = useComputed(dataset, "evaluate", decided, { after: base.value ? rule : base, delay: DRAG_MS });
  const counts =
    curve && threshold !== undefined ? countsAt(curve, threshold, decision.strict) : evaluation.value?.confusion;
  return { base, traced, cut, solved, threshold, rule, scored, decided, evaluation, counts };
}
