import { readFileSync } from "node:fs";
import { bundlePath } from "../processes/own-program.ts";
import type { TrustStore } from "./trust.ts";

/**
 * Every Node process in a job runs this first, so it loads nothing until `fetch` looks for its dispatcher. A Node that
 * obeys NODE_USE_ENV_PROXY has set a dispatcher already, and a program that sets its own replaces this one.
 */
const PRELOAD = `const key = Symbol.for("undici.globalDispatcher.1");
let agent;
const get = () => (agent ??= require("./fetch-agent.cjs").agent);
if (!(key in globalThis)) Object.defineProperty(globalThis, key, { configurable: true, get, set: (own) => (agent = own) });
`;

/** Gives the script that makes `fetch` use the proxy in Node 20, which ignores the proxy's variables. */
export function fetchPreload(shared: TrustStore): string {
  shared.file("fetch-agent.cjs", () => readFileSync(bundlePath("fetch-agent")));
  return shared.file("fetch-preload.cjs", () => PRELOAD);
}
