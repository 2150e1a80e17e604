// A value that lives outside the components, and redraws those that use it.

import { useLayoutEffect, useReducer } from "../vendor/hooks.js";

export function store(initial) {
  let value = initial;
  const listeners = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const listener of listeners) listener();
    },
    useValue() {
      const [, redraw] = useReducer((n) => n + 1, 0);
      useLayoutEffect(() => {
        listeners.add(redraw);
        return () => listeners.delete(redraw);
      }, []);
      return value;
    },
  };
}
