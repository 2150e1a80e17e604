// Whether any part of the page waits for something, also a part that draws no progress of its own.

import { useLayoutEffect } from "../vendor/hooks.js";

let nWaiting = 0;

function add(n) {
  nWaiting += n;
  document.getElementById("loading").setAttribute("aria-busy", nWaiting > 0);
}

/** A layout effect runs in the task that draws, so the page is never seen idle between two stages of loading. */
export function useBusy(isBusy) {
  useLayoutEffect(() => {
    if (!isBusy) return;
    add(1);
    return () => add(-1);
  }, [Boolean(isBusy)]);
}

export const isIdle = () => nWaiting === 0;
