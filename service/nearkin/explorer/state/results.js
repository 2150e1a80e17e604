// Results of slow work. Each is tied to a key, and is handed out only while that key is asked for,
// so a result of other settings cannot be drawn. A result is { value, error, busy, progress, retry }.

import { useEffect, useRef, useState } from "../vendor/hooks.js";
import { sleep } from "./api.js";
import { useBusy } from "./busy.js";

/**
 * The result of `load({ signal, onProgress })`, which may depend on nothing but `key`. With a falsy
 * key nothing is loaded. `delay` holds the work back while the key changes quickly.
 */
export function useResult(key, load, delay = 0) {
  const id = key ? JSON.stringify(key) : null;
  const [own, setOwn] = useState({});
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    if (id === null) return;
    const control = new AbortController();
    const { signal } = control;
    const report = (outcome) => signal.aborted || setOwn({ id, attempt, ...outcome });
    const work = async () => {
      await sleep(delay);
      signal.throwIfAborted();
      return load({ signal, onProgress: (progress) => report({ busy: true, progress }) });
    };
    work().then(
      (value) => report({ value }),
      (error) => report({ error }),
    );
    return () => {
      control.abort();
      setOwn({});
    };
  }, [id, attempt]);
  const isOwn = own.id === id && own.attempt === attempt;
  useBusy(id !== null && (!isOwn || own.busy));
  if (id === null) return {};
  return isOwn ? { ...own, retry: () => setAttempt(attempt + 1) } : { busy: true };
}

/** State that returns to `initial` whenever `key` changes. */
export function useKeyedState(key, initial) {
  const id = JSON.stringify(key);
  const [own, setOwn] = useState(null);
  return [own && own.id === id ? own.value : initial, (value) => setOwn({ id, value })];
}

/**
 * The result of work that a button starts, with `run(work)`. A write must not be cut off, so the work
 * goes on if `key` changes. It can ask `isCurrent()` before it changes the address.
 */
export function useAction(key = null) {
  const [outcome, report] = useKeyedState(key, {});
  useBusy(outcome.busy);
  const current = useRef();
  const id = JSON.stringify(key);
  current.current = id;
  useEffect(() => () => (current.current = undefined), []);
  async function run(work) {
    if (outcome.busy) return;
    report({ busy: true });
    const onProgress = (progress) => report({ busy: true, progress });
    try {
      report({ value: await work({ onProgress, isCurrent: () => current.current === id }) });
    } catch (error) {
      report({ error });
    }
  }
  return { ...outcome, run };
}
