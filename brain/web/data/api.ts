/** The brain's public API, as any client sees it. */
import { localZone, TIME_ZONE_HEADER } from "../../../common/zoned-time.ts";

const SILENCE_MS = 30_000;
/** Some wait for a model. */
const POST_SILENCE_MS = 180_000;
const REPEAT_MS = 600_000;

/** With no status, the brain wasn't reached. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

export type Page<Item> = { items: Item[]; next?: string };

export const signedOut = new EventTarget();

export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = { ...init.headers, [TIME_ZONE_HEADER]: localZone() };
  const response = await fetch(`/v1${path}`, { ...init, headers }).catch(() => undefined);
  if (response?.ok) return response;
  if (!response || [502, 503, 504].includes(response.status)) throw new ApiError("The brain can't be reached.");
  if (response.status === 401) signedOut.dispatchEvent(new Event("now"));
  const body = await response.json().catch(() => undefined);
  throw new ApiError(body?.error?.message ?? `The brain answered ${response.status}.`, response.status);
}

export const get = async <Answer>(path: string): Promise<Answer> =>
  (await request(path, { signal: AbortSignal.timeout(SILENCE_MS) })).json();

export const remove = (path: string) => request(path, { method: "DELETE" });

/** The last request, if it may have arrived. Asking the same again next reuses its key, and so takes effect once. */
let uncertain: { asked: string; key: string; at: number } | undefined;

/** `cancel` hangs up. */
export async function post<Answer>(path: string, fields: object = {}, cancel?: AbortSignal): Promise<Answer> {
  const body = JSON.stringify(fields);
  const asked = path + body;
  const repeated = uncertain?.asked === asked && Date.now() - uncertain.at < REPEAT_MS ? uncertain : undefined;
  const key = repeated?.key ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  uncertain = undefined;
  try {
    const headers = { "content-type": "application/json", "idempotency-key": key };
    const timeout = AbortSignal.timeout(POST_SILENCE_MS);
    const signal = cancel ? AbortSignal.any([cancel, timeout]) : timeout;
    return await (await request(path, { method: "POST", body, headers, signal })).json();
  } catch (error) {
    if (!(error instanceof ApiError && error.status)) uncertain = { asked, key, at: Date.now() };
    throw error;
  }
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
