/**
 * Runs inside QuickJS before a program, and gives it `tools`, `console` and timers. A program can tamper with all of it,
 * so every limit is enforced outside, in thread.ts.
 */
export const PRELUDE = String.raw`(host) => {
  const { parse, stringify } = JSON;
  const calls = new Map();
  const timers = new Map();

  const readable = (_key, value) =>
    value instanceof Error ? String(value)
    : value instanceof Map ? Object.fromEntries(value)
    : value instanceof Set ? [...value]
    : value instanceof Promise ? "[a promise that wasn't awaited]"
    : typeof value === "bigint" ? String(value)
    : value;
  const show = (value) => (typeof value === "string" || value instanceof Error ? String(value) : stringify(value, readable) ?? String(value));

  function fail(error) {
    const line = /\bprogram:(\d+)/.exec(error?.stack ?? "")?.[1];
    host.end(stringify((line ? "Line " + line + ": " : "") + show(error)), 1);
  }

  function call(name, args = {}) {
    // Made here, so that its stack has the line of the call.
    const error = new Error();
    return new Promise((resolve, reject) => calls.set(host.call(name, stringify(args) ?? "{}"), { resolve, reject, error }));
  }

  async function read(args) {
    let text = "";
    for (let rest = args; ; ) {
      const page = await call("read", rest);
      if (typeof page === "string") return page;
      text += page.text;
      const limit = rest.limit && rest.limit - (page.next - (rest.line || 1));
      if (!page.next || (rest.limit && limit <= 0)) return text;
      rest = { ...rest, line: page.next, limit };
    }
  }

  const use = (name, args) => (name === "use" && typeof args?.tool === "string" ? use(args.tool, args.args) : name === "read" ? read(args) : call(name, args));
  const isName = (key) => typeof key === "string" && !["then", "toJSON"].includes(key);
  const tool = (name) =>
    new Proxy((args) => use(name, args), { get: (own, key) => (isName(key) && !["call", "apply", "bind"].includes(key) ? tool(name + "." + key) : own[key]) });
  globalThis.tools = new Proxy({}, { get: (own, key) => (isName(key) ? tool(key) : own[key]) });

  const print = (...values) => host.print(stringify(values.map(show).join(" ")));
  globalThis.console = { log: print, info: print, warn: print, error: print, debug: print };

  const timer = (repeats) => (callback, ms, ...args) => {
    const id = host.setTimer(Number(ms) || 0, repeats);
    timers.set(id, () => callback(...args));
    return id;
  };
  globalThis.setTimeout = timer(0);
  globalThis.setInterval = timer(1);
  globalThis.clearTimeout = globalThis.clearInterval = (id) => host.clearTimer(Number(id));

  return {
    start: (main) => main().then((value) => host.end(stringify(value === undefined ? "" : show(value)), 0)).catch(fail),
    settle(json) {
      const input = parse(json);
      const { resolve, reject, error } = calls.get(input.call);
      calls.delete(input.call);
      if (input.error === undefined) return resolve(input.value);
      error.message = input.error;
      reject(error);
    },
    fire(id) {
      try {
        timers.get(id)();
      } catch (error) {
        fail(error);
      }
    },
  };
}`;
