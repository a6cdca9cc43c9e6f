/** The request logic that all clients share. It uses no Node or browser APIs: a transport does the sending. */
import { FarhandError, Unanswered, Unreachable } from "./errors.ts";
import { RETRY_MS, sleep } from "./patience.ts";
import { parseAnswer, refusal } from "./refusal.ts";

/** The default idle timeout, on top of any wait that the request asks for. */
const SILENCE_MS = 30_000;
const RESENDS = 20;

export interface RequestOptions {
  signal?: AbortSignal | undefined;
  /** How long the brain may send nothing before the request fails. 0 means no limit. */
  silenceMs?: number | undefined;
}

export interface PostOptions extends RequestOptions {
  /** Requests with the same key take effect only once. Default: a random key. */
  idempotencyKey?: string | undefined;
  /** How often a request that may have arrived is sent again. Default: 20, half a second apart. */
  resends?: number | undefined;
  /** In a browser, the request outlives its page. */
  keepalive?: boolean | undefined;
}

export interface Outgoing {
  method: string;
  path: string;
  headers: Record<string, string>;
  body: string | undefined;
  silenceMs: number;
  signal: AbortSignal | undefined;
  keepalive: boolean | undefined;
}

export interface Incoming {
  status: number;
  header(name: string): string | undefined;
  body: AsyncIterable<Uint8Array>;
}

/** Sends requests. Every network failure, even while reading a body, must be thrown as `Unreachable`. */
export interface Transport {
  url: string;
  send(request: Outgoing): Promise<Incoming>;
  /** Calls `onText` with each WebSocket message. Resolves once `stop` aborts, and rejects if the socket ends first. */
  listen(path: string, onText: (text: string) => void, stop: AbortSignal): Promise<void>;
}

/** Calls any route of the HTTP API. A path starts with `/v1/`. */
export interface Client {
  url: string;
  get<Answer>(path: string, options?: RequestOptions): Promise<Answer>;
  /** If the brain dies during the request, it is sent again with the same idempotency key, so it takes effect once. */
  post<Answer>(path: string, body?: object, options?: PostOptions): Promise<Answer>;
  delete<Answer>(path: string, options?: RequestOptions): Promise<Answer>;
  /** The items of a list's first page. */
  list<Item>(path: string, options?: RequestOptions): Promise<Item[]>;
  stream(path: string, options?: RequestOptions): Promise<Incoming>;
  listen: Transport["listen"];
}

export function withQuery(path: string, query: Record<string, string | number | boolean | undefined>): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return `${path}?${new URLSearchParams(given.map(([name, value]): [string, string] => [name, String(value)]))}`;
}

export const randomKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join("-");

export async function textOf(body: AsyncIterable<Uint8Array>): Promise<string> {
  const decoder = new TextDecoder();
  let text = "";
  for await (const chunk of body) text += decoder.decode(chunk, { stream: true });
  return text + decoder.decode();
}

export function createClient({ url, send, listen }: Transport, usualSilenceMs: number = SILENCE_MS): Client {
  async function open(method: string, path: string, options: PostOptions = {}, body?: string): Promise<Incoming> {
    const { signal, keepalive, idempotencyKey: key } = options;
    signal?.throwIfAborted();
    if (!path.startsWith("/")) throw new FarhandError(`"${path}" is not a path.`, "Start it with /v1/.");
    const { silenceMs = usualSilenceMs + 1000 * Number(new URL(path, url).searchParams.get("wait")) } = options;
    const headers: Outgoing["headers"] = key ? { "content-type": "application/json", "idempotency-key": key } : {};
    const answer = await send({ method, path, headers, body, silenceMs, signal, keepalive });
    if (answer.status < 300) return answer;
    throw refusal(url, answer.status, await textOf(answer.body).catch(() => ""));
  }

  const json = async <Answer>(...request: Parameters<typeof open>) =>
    parseAnswer<Answer>(url, await textOf((await open(...request)).body));

  return {
    url,
    listen,
    stream: (path, options) => open("GET", path, options),
    get: (path, options) => json("GET", path, options),
    delete: (path, options) => json("DELETE", path, options),
    list: async <Item>(path: string, options?: RequestOptions) =>
      (await json<{ items: Item[] }>("GET", path, options)).items,

    async post<Answer>(path: string, fields: object = {}, { resends = RESENDS, ...given }: PostOptions = {}) {
      const options = { ...given, idempotencyKey: given.idempotencyKey || randomKey() };
      const body = JSON.stringify(fields);
      for (let resend = 0; ; resend++) {
        try {
          return await json<Answer>("POST", path, options, body);
        } catch (error) {
          if (!(error instanceof Unreachable) || (resend === 0 && (!error.uncertain || resends === 0))) throw error;
          // Don't retry after a timeout, since each retry could take as long again.
          if (error instanceof Unanswered) throw error;
          if (resend === resends)
            throw new FarhandError(error.message, "The request may have been stored before the brain went away.");
          await sleep(RETRY_MS, options.signal);
        }
      }
    },
  };
}
