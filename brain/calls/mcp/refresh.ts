/**
 * Keeps an access token fresh. A provider that rotates refresh tokens revokes the whole sign-in when one is used twice.
 * So a caller must hold a lease in the database to refresh, and only one across all replicas can.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { OAuthError, refreshAuthorization } from "@modelcontextprotocol/client";
import { Problem } from "../../../common/problem.ts";
import { isOutage } from "../../store/outage.ts";
import type { Store } from "../../store/store.ts";
import { clientOf, PROVIDER_TIMEOUT_MS, providerFetch, tokenFailure, tokensOf } from "./provider-access.ts";
import type { RemoteServer } from "./remote-server.ts";
import { changeSignIn, type Provider, readSignIn, type SignIn, type Tokens } from "./sign-in-state.ts";

const LEASE_MS = 3 * PROVIDER_TIMEOUT_MS;
const POLL_MS = 200;
const SAVE_TRIES = 15;
const SAVE_RETRY_MS = 1000;
/** After these errors, only a new sign-in helps. Any other failure may be temporary, so the tokens are kept. */
const FINAL_ERRORS = ["invalid_grant", "invalid_client", "unauthorized_client", "invalid_scope", "invalid_target"];

/**
 * The tokens to call the server with, or undefined if the owner must sign in. `refused` is an access token that the
 * server has just refused. Throws a Problem if they can't be refreshed for now.
 */
export async function freshTokens(
  store: Store,
  server: RemoteServer,
  signal: AbortSignal,
  refused?: string,
): Promise<Tokens | undefined> {
  for (;;) {
    const { provider, tokens, refreshingUntil = 0 } = await readSignIn(store.db, server);
    if (!provider || !tokens) return undefined;
    const isRefused = tokens.access === refused;
    if (!tokens.refresh) return isRefused ? undefined : tokens;
    if (!isRefused && store.now() < (tokens.refreshAt ?? Infinity)) return tokens;

    if (refreshingUntil > store.now()) await sleep(POLL_MS, undefined, { signal });
    else if (await takeLease(store, server, tokens)) {
      return refresh(store, server, provider, { ...tokens, refresh: tokens.refresh }).catch((error: unknown) => {
        if (!isRefused && store.now() < (tokens.expiresAt ?? 0)) return tokens;
        throw error;
      });
    }
  }
}

const isSame = (stored: Tokens | undefined, { access, refresh }: Tokens) =>
  stored?.access === access && stored.refresh === refresh;

function takeLease(store: Store, server: RemoteServer, stale: Tokens): Promise<boolean> {
  return store.transact(async (tx) => {
    const { tokens, refreshingUntil = 0 } = await readSignIn(tx.db, server);
    if (!isSame(tokens, stale) || refreshingUntil > tx.now) return false;
    await changeSignIn(tx, server, { refreshingUntil: tx.now + LEASE_MS });
    return true;
  });
}

/** A brain that is stopping lets this finish, because the answer may hold the only valid refresh token. */
async function refresh(store: Store, server: RemoteServer, provider: Provider, stale: Tokens & { refresh: string }) {
  let change: SignIn = {};
  let failure: string | undefined;
  try {
    const answer = await refreshAuthorization(provider.metadata.issuer, {
      metadata: provider.metadata,
      clientInformation: clientOf(provider, server.oauth),
      refreshToken: stale.refresh,
      resource: provider.resource,
      fetchFn: providerFetch(server.url),
    });
    change = { tokens: tokensOf(answer, store.now()) };
  } catch (error) {
    if (error instanceof OAuthError && FINAL_ERRORS.includes(error.code)) change = { tokens: undefined };
    else failure = tokenFailure(error);
  }
  const { tokens } = await endLease(store, server, stale, change);
  if (failure) throw new Problem(`its sign-in can't be refreshed for now at ${provider.metadata.issuer}: ${failure}`);
  return tokens;
}

/** Retries through a short database outage, because the old refresh token has been used up by now. */
async function endLease(store: Store, server: RemoteServer, stale: Tokens, change: SignIn): Promise<SignIn> {
  for (let tries = 1; ; tries++) {
    try {
      return await store.transact(async (tx) => {
        // The owner may have signed out, or in again, meanwhile.
        if (isSame((await readSignIn(tx.db, server)).tokens, stale))
          await changeSignIn(tx, server, { ...change, refreshingUntil: undefined });
        return readSignIn(tx.db, server);
      });
    } catch (error) {
      if (!isOutage(error) || tries === SAVE_TRIES) throw error;
      await sleep(SAVE_RETRY_MS);
    }
  }
}
