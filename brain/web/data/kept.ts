/** Keeps unsent input in this browser, so that it survives a reload or a visit to another view. */
import { useState } from "preact/hooks";
import { signedOut } from "./api.ts";

const PREFIX = "kept ";
/** Beyond this many entries, the least recently changed are dropped. */
const MAX_KEPT = 100;

type Entry = { at: number; value: unknown };

/** An in-memory copy, which works even if storage is full or turned off. Undefined marks a cleared entry. */
const entries = new Map<string, Entry | undefined>();

/** Ignores the errors that storage throws when it is full or turned off. The in-memory copy is used instead. */
function withStorage<Result>(use: (storage: Storage) => Result): Result | undefined {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

const storedKeys = (storage: Storage) => Object.keys(storage).filter((key) => key.startsWith(PREFIX));
const stored = (key: string) => withStorage((storage): Entry | undefined => JSON.parse(storage[key] ?? "null"));

function write(key: string, entry: Entry | undefined): void {
  entries.set(key, entry);
  withStorage((storage) => {
    storage.removeItem(key);
    if (!entry) return;
    const others = storedKeys(storage);
    if (others.length >= MAX_KEPT) {
      others.sort((one, other) => (stored(other)?.at ?? 0) - (stored(one)?.at ?? 0));
      for (const old of others.slice(MAX_KEPT - 1)) storage.removeItem(old);
    }
    storage.setItem(key, JSON.stringify(entry));
  });
}

signedOut.addEventListener("now", () => {
  entries.clear();
  withStorage((storage) => {
    for (const key of storedKeys(storage)) storage.removeItem(key);
  });
});

/**
 * Like `useState`, for a JSON value that is kept under `name` until it is set back to `initial` or the owner signs out.
 * Put the subject's id in the name, such as `answer ${task.id}`: another name gives another value.
 */
export function useKept<Value>(
  name: string,
  initial: Value,
): [Value, (next: Value | ((last: Value) => Value)) => void] {
  const [, redraw] = useState({});
  const key = PREFIX + name;
  function read(): Value {
    if (!entries.has(key)) entries.set(key, stored(key));
    return (entries.get(key)?.value ?? initial) as Value;
  }
  function set(next: Value | ((last: Value) => Value)): void {
    const value = next instanceof Function ? next(read()) : next;
    write(key, JSON.stringify(value) === JSON.stringify(initial) ? undefined : { at: Date.now(), value });
    redraw({});
  }
  return [read(), set];
}
