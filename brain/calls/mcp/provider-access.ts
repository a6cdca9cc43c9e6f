/** Helpers for requests to an authorization server, shared by signing in, refreshing and signing out. */
import {
  type FetchLike,
  type OAuthClientInformationMixed,
  OAuthError,
  type OAuthTokens,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import { isLoopback } from "../../../common/loopback.ts";
import { messageOf } from "../../../common/problem.ts";
import { boundedFetch } from "./bounded-fetch.ts";
import type { RemoteServer } from "./remote-server.ts";
import type { Provider, Tokens } from "./sign-in-state.ts";

export const PROVIDER_TIMEOUT_MS = 20_000;
const MAX_ANSWER_BYTES = 1024 * 1024;
const REFRESH_EARLY_MS = 60_000;

/** The MCP server chooses these addresses. Only a server that is itself on loopback may name loopback or plain HTTP. */
export function requireSafeAddress(address: string | URL, serverUrl: string): void {
  const { protocol, hostname, origin } = new URL(address);
  const isSafe = isLoopback(hostname)
    ? isLoopback(new URL(serverUrl).hostname) && /^https?:$/.test(protocol)
    : protocol === "https:";
  if (!isSafe) throw new Error(`${origin} isn't an https address of another computer, so it isn't used for a sign-in`);
}

/** Returns a fetch whose requests all share one time limit. */
export function providerFetch(serverUrl: string): FetchLike {
  const signal = AbortSignal.timeout(PROVIDER_TIMEOUT_MS);
  return async (address, init) => {
    requireSafeAddress(address, serverUrl);
    return boundedFetch(address, { ...init, signal }, MAX_ANSWER_BYTES);
  };
}

/** A configured secret is sent only with the client id that it is configured for. */
export function clientOf({ client }: Provider, oauth: RemoteServer["oauth"] | undefined): OAuthClientInformationMixed {
  const secret = oauth?.clientId === client.client_id ? oauth.clientSecret : undefined;
  return secret ? { ...client, client_secret: secret } : client;
}

export function tokensOf({ access_token, refresh_token, expires_in }: OAuthTokens, now: number): Tokens {
  // An invalid header value would be quoted in fetch's error.
  if (!/^[\x21-\x7e]+$/.test(access_token)) throw new Error("its access token can't be sent in a header");
  const lifeMs = expires_in ? expires_in * 1000 : undefined;
  return {
    access: access_token,
    refresh: refresh_token,
    refreshAt: lifeMs && now + lifeMs - Math.min(REFRESH_EARLY_MS, lifeMs / 2),
    expiresAt: lifeMs && now + lifeMs,
  };
}

/** Why a request for tokens failed. The answer may hold a token, so only its standard error code is quoted. */
export function tokenFailure(error: unknown): string {
  if (error instanceof OAuthError)
    return /^[a-z]+(_[a-z]+){1,3}$/.test(error.code) ? `it answered ${error.code}` : "it answered with an error";
  if (error instanceof SyntaxError || error instanceof z.core.$ZodError)
    return "its answer isn't an OAuth token response";
  return messageOf(error);
}
