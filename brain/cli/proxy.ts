import { codeOf, messageOf } from "../../common/problem.ts";
import { hasProxy, proxyNote, proxyUrlFor } from "../../common/upstream-proxy.ts";

/** Makes every `fetch` in this process obey HTTPS_PROXY, HTTP_PROXY and NO_PROXY, also inside libraries. */
export async function sendFetchThroughProxy(): Promise<void> {
  if (!hasProxy(process.env)) return;
  const { Agent, Pool, ProxyAgent, setGlobalDispatcher } = await import("undici");
  // EnvHttpProxyAgent would send loopback through the proxy, and knows no address ranges in NO_PROXY.
  function factory(origin: string | URL, options: object) {
    const uri = proxyUrlFor(origin);
    // Plain HTTP is forwarded, because most proxies allow a tunnel only to port 443.
    return uri ? new ProxyAgent({ uri, proxyTunnel: false }) : new Pool(origin, options);
  }
  setGlobalDispatcher(new Agent({ factory }));
  globalThis.fetch = namingProxy(fetch);
}

/** Adds the proxy and the cause to errors. Otherwise fetch says only "fetch failed", and libraries pass that on. */
function namingProxy(send: typeof fetch): typeof fetch {
  return (input, init) =>
    send(input, init).catch((error: unknown) => {
      if (!(error instanceof TypeError && error.cause)) throw error;
      let cause = error.cause;
      while (cause instanceof Error && cause.cause) cause = cause.cause;
      const note = proxyNote(input instanceof Request ? input.url : input);
      if (!note) throw error;
      throw Object.assign(new TypeError(`The request${note} failed: ${messageOf(cause)}`), { code: codeOf(cause) });
    });
}
