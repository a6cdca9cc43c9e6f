/** The dashboard's client, with failures put in the dashboard's words. Paths here leave out `/v1`. */
import { browserTransport } from "../../../clients/typescript/browser-transport.ts";
import { createClient, type PostOptions, randomKey } from "../../../clients/typescript/client.ts";
import { FarhandError, Unreachable } from "../../../clients/typescript/errors.ts";
import type { FieldFault } from "../../../common/api/field-faults.ts";
import { localZone, TIME_ZONE_HEADER } from "../../../common/zoned-time.ts";

/** How long a POST may go without an answer. It is long because some requests wait for a model. */
const POST_SILENCE_MS = 180_000;
const REPEAT_MS = 600_000;

export type Page<Item> = { items: Item[]; next?: string };

export const signedOut = new EventTarget();
/** Dispatches a "now" event whenever a request to the brain succeeds. */
export const reached = new EventTarget();

const transport = browserTransport(location.origin);

export const client = createClient({
  ...transport,
  async send(request) {
    const answer = await transport.send({
      ...request,
      headers: { ...request.headers, [TIME_ZONE_HEADER]: localZone() },
    });
    if (answer.status < 300) reached.dispatchEvent(new Event("now"));
    if (answer.status === 401) signedOut.dispatchEvent(new Event("now"));
    return answer;
  },
});

/** Whether the brain refused the request. After any other failure, the request may still have taken effect. */
export const isRefusal = (error: unknown): error is FarhandError & { status: number } =>
  error instanceof FarhandError && error.status !== undefined;

export const isUnreached = (error: unknown) => error instanceof Unreachable && !error.said;

/** Turns a field's error into a sentence, such as "The time zone is missing.", for when the page has no such field. */
const inWords = ({ name, problem }: FieldFault) =>
  `The ${name.replace(/[._]|(?=[A-Z])/g, " ").toLowerCase()} ${problem}.`;

/**
 * Rethrows with a message for the page. The client's own messages name commands and variables, which don't help here.
 */
function reword(error: unknown): never {
  if (error instanceof FarhandError) {
    const { fields, said, status } = error;
    const plain = status ? `The brain answered ${status}.` : "The brain can't be reached.";
    error.message = fields.map(inWords).join(" ") || said || plain;
  }
  throw error;
}

export const get = <Answer>(path: string) => client.get<Answer>(`/v1${path}`).catch(reword);

export const remove = (path: string) => client.delete(`/v1${path}`).catch(reword);

/** Posts once, with no retries. The owner sees any failure and can decide to try again. */
export const send = <Answer>(path: string, fields: object, options: PostOptions) =>
  client.post<Answer>(`/v1${path}`, fields, { ...options, resends: 0 }).catch(reword);

/**
 * The last request, if it failed but may have arrived. If the next request is the same, it reuses the idempotency key,
 * so it takes effect only once.
 */
let uncertain: { asked: string; key: string; at: number } | undefined;

/** Posts with an idempotency key. `cancel` aborts the request. */
export async function post<Answer>(path: string, fields: object = {}, cancel?: AbortSignal): Promise<Answer> {
  const asked = path + JSON.stringify(fields);
  const repeated = uncertain?.asked === asked && Date.now() - uncertain.at < REPEAT_MS ? uncertain : undefined;
  const key = repeated?.key ?? randomKey();
  uncertain = undefined;
  try {
    return await send(path, fields, { idempotencyKey: key, signal: cancel, silenceMs: POST_SILENCE_MS });
  } catch (error) {
    if (!isRefusal(error)) uncertain = { asked, key, at: Date.now() };
    throw error;
  }
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
