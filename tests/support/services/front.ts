/** Stands before an emulated service, to add what it lacks and to make it fail. */
import { createHash } from "node:crypto";
import { createEmulator } from "emulate";
import { onTestFinished } from "vitest";
import { startHost } from "../test-host.ts";

/**
 * `intercept(request, response, pass)` may answer in the service's place by returning true. `pass()` lets the service
 * take the request without its answer being sent.
 */
export async function startEmulated(service, seed, own = (_request, _response) => false) {
  const front = { url: "", statuses: [], intercept: async (_request, _response, _pass) => false };
  const host = await startHost(
    async (request, response) => {
      const {
        method,
        url,
        body,
        headers: { authorization = "", "content-type": type = "" },
      } = request;
      const pass = () =>
        fetch(emulator.url + url, {
          method,
          headers: { authorization, "content-type": type },
          body: body.length > 0 ? body : undefined,
        });
      if (own(request, response) || (await front.intercept(request, response, pass))) return;
      const answer = await pass().catch(() => new Response("", { status: 502 }));
      const text = await answer.text();
      const etag = `"${createHash("sha1").update(text).digest("hex")}"`;
      const status = method === "GET" && answer.ok && request.headers["if-none-match"] === etag ? 304 : answer.status;
      front.statuses.push(status);
      response.writeHead(status, { etag, "content-type": "application/json" }).end(status === 304 ? undefined : text);
    },
    { tls: false },
  );
  const emulator = await createEmulator({ service, port: 0, seed });
  onTestFinished(() => emulator.close());
  return Object.assign(front, { url: `http://127.0.0.1:${host.port}`, direct: emulator.url, seen: host.seen });
}

/** Has the service take the next such request, and cuts the connection before its answer. */
export function loseAnswerTo(front, matches) {
  const lost = { count: 0 };
  front.intercept = async (request, response, pass) => {
    if (lost.count > 0 || !matches(request)) return false;
    await pass();
    lost.count++;
    response.destroy();
    return true;
  };
  return lost;
}
