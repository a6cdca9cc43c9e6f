/** A bundle of its own, which a job's Node loads at its first `fetch`. See fetch-preload.ts. */
import type { EnvHttpProxyAgent } from "undici";

// These modules are assembled as undici's main file does it. That file can't be used, because it sets a dispatcher
// itself and fails in Node 18.
const Agent: typeof EnvHttpProxyAgent = require("undici/lib/dispatcher/env-http-proxy-agent.js");
Object.assign(require("undici/lib/dispatcher/dispatcher.js").prototype, require("undici/lib/api/index.js"));

export const agent = new Agent();
