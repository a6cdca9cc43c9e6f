/** The page's address, as in `#/place/id?query`. */
import { useEffect, useState } from "preact/hooks";

export function readAddress() {
  const [, place = "home", id, query] = /^#\/(\w+)(?:\/(\w+))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { place, id, query: new URLSearchParams(query) };
}

/** The current address. `visit` goes up on every navigation, whether by a link, Back or Forward. */
export function useAddress() {
  const [address, setAddress] = useState(() => ({ ...readAddress(), visit: 0 }));
  useEffect(() => {
    const follow = () => setAddress(({ visit }) => ({ ...readAddress(), visit: visit + 1 }));
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return address;
}

/** Like `useState`, for a search or a filter. It is kept in the address, so Back and a reload find it. Empty means unset. */
export function useParam(name: string): [string, (value: string) => void] {
  const [value, setValue] = useState(() => readAddress().query.get(name) ?? "");
  function set(next: string): void {
    setValue(next);
    const { query } = readAddress();
    if (next) query.set(name, next);
    else query.delete(name);
    try {
      history.replaceState(null, "", `${location.hash.split("?")[0]}${String(query) && `?${query}`}`);
    } catch {
      // Safari refuses many changes in a row, as from a key that is held down. The next change catches up.
    }
  }
  return [value, set];
}

/** Like `useParam`, but the value must be a key of `options`. Any other value reads as `usual`. */
export function useChoiceParam<Value extends string>(
  name: string,
  options: Record<Value, string>,
  usual: NoInfer<Value>,
): [Value, (value: Value) => void] {
  const [value, set] = useParam(name);
  return [Object.hasOwn(options, value) ? (value as Value) : usual, (next) => set(next === usual ? "" : next)];
}
