// The results that several steps of the workspace draw from.

import { useMemo } from "../vendor/hooks.js";
import { useComputed } from "./computed.js";
import { only, readSettings, usualPositive } from "./settings.js";
import { countsAt, readCut, shortened } from "./threshold.js";

const MAX_POINTS = 20_000;
export const DRAG_MS = 150;

/** The settings with what the server has chosen for them. `first` is the evaluation that says so. */
export function useSettings(at, dataset) {
  // Corrected labels change which class is rarer, and must not change what the figures are about.
  const usual = useMemo(() => usualPositive(dataset), [dataset.target, JSON.stringify(dataset.classes)]);
  const first = useComputed(dataset, "evaluate", readSettings(at, dataset).unchosen, { asJob: true });
  return { ...readSettings(at, dataset, first.value?.spec, usual), first };
}

/**
 * `base` is the first evaluation, which does the search and any learning. `rule` is a result whose
 * value has the decision fields in force. `counts` follow the threshold with no request.
 */
export function useRun(settings) {
  const { dataset, tested, unchosen, first, scoring, positive, more } = settings;
  const hasOwnK = first.value !== undefined && tested !== unchosen;
  const own = useComputed(dataset, "evaluate", hasOwnK && tested, { asJob: true });
  const base = hasOwnK ? own : first;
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
