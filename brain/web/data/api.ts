/** The brain's public API, as any client sees it. */
import type { FieldFault } from "../../../common/api/field-faults.ts";
import { localZone, TIME_ZONE_HEADER } from "../../../common/zoned-time.ts";

const SILENCE_MS = 30_000;
/** Some wait for a model. */
const POST_SILENCE_MS = 180_000;
const REPEAT_MS = 600_000;

/** With no status, the brain wasn't reached or couldn't serve, and the request may have taken effect. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
    readonly fields: FieldFault[] = [],
  ) {
    super(message);
  }
}

export class Unreached extends ApiError {
  constructor() {
    super("The brain can't be reached.");
  }
}

export type Page<Item> = { items: Item[]; next?: string };

export const signedOut = new EventTarget();
/** Sends "now" whenever the brain has served a request. */
export const reached = new EventTarget();

/** Such as "The time zone is missing.", for a fault that has no field on the page to stand beside. */
const inWords = ({ name, problem }: FieldFault) =>
  `The ${name.replace(/[._]|(?=[A-Z])/g, " ").toLowerCase()} ${problem}.`;

export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = { ...init.headers, [TIME_ZONE_HEADER]: localZone() };
  const response = await fetch(`/v1${path}`, { ...init, headers }).catch(() => undefined);
  if (!response) throw new Unreached();
  if (response.ok) {
    reached.dispatchEvent(new Event("now"));
    return response;
  }
  const { status } = response;
  if (status === 401) signedOut.dispatchEvent(new Event("now"));
  const body = await response.json().catch(() => undefined);
  const { message, fields }: { message?: string; fields?: FieldFault[] } = body?.error ?? {};
  if ([502, 503, 504].includes(status)) throw message ? new ApiError(message) : new Unreached();
  throw new ApiError(fields?.map(inWords).join(" ") || message || `The brain answered ${status}.`, status, fields);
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
