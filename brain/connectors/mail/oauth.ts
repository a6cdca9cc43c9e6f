/** Signs in as an application, by OAuth's client credentials grant. Microsoft 365 takes no password for IMAP. */
import { z } from "zod";
import { messageOf } from "../../../common/problem.ts";
import { TIMEOUT_MS } from "../connector.ts";
import type { MailSettings } from "../settings.ts";

const EARLY_MS = 5 * 60_000;
const MAX_CAUSE_LENGTH = 300;

const Grant = z.object({ access_token: z.string().regex(/^[!-~]+$/), expires_in: z.coerce.number().catch(0) });
const Failure = z.object({ error: z.string(), error_description: z.string().optional() });

export interface Tokens {
  get(): Promise<string>;
  /** Drops the cached token. Call it after a server has refused the token. */
  forget(): void;
}

export function createTokens(oauth: NonNullable<MailSettings["oauth"]>, secret: string): Tokens {
  const { token_url, client_id, scope } = oauth;
  let kept: { token: string; until: number } | undefined;

  async function request() {
    const body = new URLSearchParams({ grant_type: "client_credentials", client_id, client_secret: secret, scope });
    // Following a redirect would send the secret to another address.
    const answer = await fetch(token_url, {
      method: "POST",
      body,
      redirect: "manual",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const json: unknown = await answer.json().catch(() => undefined);
    const { data: grant } = Grant.safeParse(json);
    if (grant) return { token: grant.access_token, until: Date.now() + grant.expires_in * 1000 - EARLY_MS };
    const { data: failure } = Failure.safeParse(json);
    throw new Error(failure?.error_description ?? failure?.error ?? `It answered ${answer.status}.`);
  }

  return {
    async get() {
      if (kept && kept.until > Date.now()) return kept.token;
      kept = await request().catch((error) => {
        const cause = messageOf(error.cause ?? error).replaceAll(secret, "[secret]");
        throw new Error(`${new URL(token_url).host} gave no token. ${cause.slice(0, MAX_CAUSE_LENGTH)}`);
      });
      return kept.token;
    },
    forget() {
      kept = undefined;
    },
  };
}
