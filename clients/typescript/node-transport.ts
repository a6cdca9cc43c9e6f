/** Built on node:http, because fetch gives up on an answer that is silent for five minutes, as a job's output may be. */
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import type { WebSocket } from "ws";
import { startHeartbeat } from "../../common/heartbeat.ts";
import { isLoopback } from "../../common/loopback.ts";
import { proxyAgentFor } from "../../common/proxy-agent.ts";
import { TIME_ZONE_HEADER } from "../../common/zoned-time.ts";
import { type Client, createClient, type Incoming, type Outgoing, textOf } from "./client.ts";
import { FarhandError, Unanswered } from "./errors.ts";
import { refusal, unreachable } from "./refusal.ts";

const PING_MS = 10_000;
const KEEP_ALIVE_MS = 15_000;

class Silence extends Error {
  override message = "it doesn't answer";
}

export interface Endpoint {
  url: string;
  token: string | undefined;
  /** Allows sending the token over a network in plain HTTP. */
  allowHttp: boolean;
  /** The only certificate to accept. Set for this home's brain, whose certificate doesn't name its loopback address. */
  certificate?: string;
  /** Set for this home's brain, which is never reached through a proxy, whatever address it listens on. */
  isLocal?: boolean;
  /** The owner's time zone. The brain uses it unless a zone has been set or chosen. */
  timeZone?: string;
}

export interface NodeClient extends Client {
  /** Opens a WebSocket. `watch` receives it before any event fires, and `fail` is called on a refusal or an error. */
  openSocket(path: string, options: object, watch: (socket: WebSocket) => void, fail: (error: unknown) => void): void;
}

export function connect(endpoint: Endpoint, silenceMs?: number): NodeClient {
  const { url, token, allowHttp, certificate, isLocal, timeZone } = endpoint;
  const { protocol, hostname } = new URL(url);
  if (token && protocol === "http:" && !isLoopback(hostname) && !allowHttp) {
    throw new FarhandError(
      `The token wasn't sent to ${url}: over plain HTTP, anyone on the way could read it.`,
      "Use HTTPS or an SSH tunnel. On a network that you trust, set FARHAND_ALLOW_HTTP=true or log in with --allow-http.",
    );
  }
  const shared = {
    ...(certificate && { ca: certificate, allowPartialTrustChain: true, checkServerIdentity: () => undefined }),
    agent: !isLocal && proxyAgentFor(url),
    headers: { ...(token && { authorization: `Bearer ${token}` }), ...(timeZone && { [TIME_ZONE_HEADER]: timeZone }) },
  };

  function send({ method, path, headers, body, silenceMs: timeout, signal }: Outgoing): Promise<Incoming> {
    const failure = (error: unknown) => {
      if (signal?.aborted) return signal.reason;
      return error instanceof Silence && method === "POST" ? new Unanswered(url) : unreachable(url, error);
    };
    async function* read(response: IncomingMessage): AsyncGenerator<Uint8Array> {
      try {
        yield* response;
      } catch (error) {
        throw failure(error);
      }
    }
    return new Promise((resolve, reject) => {
      const options = { ...shared, method, timeout, signal, headers: { ...shared.headers, ...headers } };
      const request = (protocol === "https:" ? httpsRequest : httpRequest)(url + path, options, (response) => {
        // With no idle timeout, rely on TCP keep-alive to notice that the brain has gone.
        if (timeout === 0) response.socket.setKeepAlive(true, KEEP_ALIVE_MS);
        const header = (name: string) => response.headers[name]?.toString();
        resolve({ status: response.statusCode ?? 0, header, body: read(response) });
      });
      request.on("timeout", () => request.destroy(new Silence()));
      request.on("error", (error) => reject(failure(error)));
      request.end(body);
    });
  }

  const openSocket: NodeClient["openSocket"] = (path, options, watch, fail) => {
    // Most commands open no socket, and start sooner without the library.
    import("ws")
      .then(({ WebSocket }) => {
        const socket = new WebSocket(url.replace(/^http/, "ws") + path, { ...shared, ...options } as object);
        socket.on("error", (error) => fail(unreachable(url, error)));
        socket.on("unexpected-response", async (_, response) => {
          fail(refusal(url, response.statusCode ?? 0, await textOf(response).catch(() => "")));
          socket.terminate();
        });
        watch(socket);
      })
      .catch(fail);
  };

  function listen(path: string, onText: (text: string) => void, stop: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const fail = (error: unknown) => (stop.aborted ? resolve() : reject(error));
      function watch(socket: WebSocket) {
        const close = () => socket.terminate();
        const heartbeat = startHeartbeat(PING_MS, { beat() {}, silent: close });
        socket.on("ping", heartbeat.heard).on("message", (data) => {
          heartbeat.heard();
          if (!stop.aborted) onText(String(data));
        });
        socket.on("close", () => {
          heartbeat.stop();
          stop.removeEventListener("abort", close);
          fail(unreachable(url, "the connection closed"));
        });
        if (stop.aborted) close();
        else stop.addEventListener("abort", close);
      }
      openSocket(path, { handshakeTimeout: PING_MS }, watch, fail);
    });
  }

  return { ...createClient({ url, send, listen }, silenceMs), openSocket };
}
