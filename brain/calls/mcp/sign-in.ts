/**
 * The owner's OAuth sign-in to a remote server, and their sign-out. The browser never has to reach the brain: a client
 * passes on the address that it was redirected to. That holds only a code, which is useless without the brain's PKCE verifier.
 */
import { randomBytes } from "node:crypto";
import {
  exchangeAuthorization,
  selectClientAuthMethod,
  startAuthorization,
  validateAuthorizationResponseIssuer,
} from "@modelcontextprotocol/client";
import { messageOf } from "../../../common/problem.ts";
import { Rejection } from "../../store/rejection.ts";
import type { Store } from "../../store/store.ts";
import { discoverProvider } from "./discovery.ts";
import {
  clientOf,
  PROVIDER_TIMEOUT_MS,
  providerFetch,
  requireSafeAddress,
  tokenFailure,
  tokensOf,
} from "./provider-access.ts";
import { requestRemote } from "./remote-request.ts";
import type { RemoteServer } from "./remote-server.ts";
import { changeSignIn, forgetSignIns, type Provider, readSignIn, saveNewSignIn, type Tokens } from "./sign-in-state.ts";

const SIGN_IN_MS = 15 * 60_000;
const MAX_CAUSE_LENGTH = 600;

const cannotSignIn = ({ name }: RemoteServer, cause: string) =>
  new Rejection("conflict", `Can't sign in to ${name}: ${cause.slice(0, MAX_CAUSE_LENGTH)}`);

/** Returns the provider's consent page. This replaces any unfinished sign-in to that server. */
export async function beginSignIn(store: Store, server: RemoteServer) {
  if (server.token) throw cannotSignIn(server, "it has a token_env. Remove that to use OAuth.");
  const { challenge, provider: earlier } = await readSignIn(store.db, server);
  const { redirectUrl } = server.oauth;
  const state = randomBytes(24).toString("base64url");
  const { provider, authorizationUrl, codeVerifier } = await (async () => {
    requireSafeAddress(server.url, server.url);
    // A request with no token makes the server say where to sign in, and for which scopes.
    const listing = { method: "tools/list", params: {}, search: "" } as const;
    const outcome = await requestRemote(server.url, {}, listing, AbortSignal.timeout(PROVIDER_TIMEOUT_MS));
    const challenges = [outcome.kind === "refused" ? outcome.challenge : undefined, challenge].filter((one) => !!one);
    const provider = await discoverProvider(server, challenges, earlier);
    const { metadata, client: clientInformation, scope, resource } = provider;
    const request = { metadata, clientInformation, scope, resource, redirectUrl, state };
    return { provider, ...(await startAuthorization(metadata.issuer, request)) };
  })().catch((error: unknown) => Promise.reject(cannotSignIn(server, messageOf(error))));

  const expiresAt = store.now() + SIGN_IN_MS;
  const pending = { provider, state, verifier: codeVerifier, redirectUrl, expiresAt };
  await store.transact((tx) => changeSignIn(tx, server, { pending }));
  return { url: authorizationUrl.href, redirectUrl, expiresInSeconds: SIGN_IN_MS / 1000 };
}

/** `redirectedTo` is where the provider sent the browser. Returns whether the provider gave a refresh token. */
export async function finishSignIn(store: Store, server: RemoteServer, redirectedTo: string): Promise<boolean> {
  const answer = new URL(redirectedTo).searchParams;
  const again = `Run \`farhand mcp login ${server.name}\` again.`;
  // The pending sign-in is removed before the code is sent, because a provider revokes the tokens of a code used twice.
  const { provider, verifier, redirectUrl } = await store.transact(async (tx) => {
    const { pending } = await readSignIn(tx.db, server);
    if (!pending || pending.state !== answer.get("state") || pending.expiresAt < tx.now)
      throw cannotSignIn(server, `that address isn't from the latest sign-in, has been used, or is too old. ${again}`);
    await changeSignIn(tx, server, { pending: undefined });
    return pending;
  });

  const { metadata, resource } = provider;
  const iss = answer.get("iss") ?? undefined;
  try {
    const issParameterSupported = metadata.authorization_response_iss_parameter_supported === true;
    validateAuthorizationResponseIssuer({ iss, expectedIssuer: metadata.issuer, issParameterSupported });
  } catch {
    // The SDK's error would quote the other issuer.
    throw cannotSignIn(server, `the answer doesn't come from ${metadata.issuer}. ${again}`);
  }
  const authorizationCode = answer.get("code");
  if (!authorizationCode) {
    const said = [answer.get("error") ?? "with no code", answer.get("error_description")].filter(Boolean);
    throw cannotSignIn(server, `${metadata.issuer} answered ${said.join(": ")}`);
  }
  const tokens = await exchangeAuthorization(metadata.issuer, {
    metadata,
    resource,
    iss,
    authorizationCode,
    clientInformation: clientOf(provider, server.oauth),
    codeVerifier: verifier,
    redirectUri: redirectUrl,
    fetchFn: providerFetch(server.url),
  })
    .then((given) => tokensOf(given, store.now()))
    .catch((error: unknown) => {
      throw cannotSignIn(server, `${metadata.issuer} gave no token: ${tokenFailure(error)}. ${again}`);
    });
  await store.transact((tx) => saveNewSignIn(tx, server, provider, tokens));
  return tokens.refresh !== undefined;
}

/** Forgets the tokens first, and then asks the provider to revoke them. `server` is undefined if it is no longer configured. */
export async function signOut(store: Store, name: string, server: RemoteServer | undefined) {
  const forgotten = await store.transact((tx) => forgetSignIns(tx, name));
  const revoked = await Promise.all(
    forgotten.flatMap(({ provider, tokens }) => (provider && tokens ? revoke(provider, tokens, server) : [])),
  );
  return { wasSignedIn: revoked.length > 0, revoked: revoked.length > 0 && revoked.every(Boolean) };
}

/** RFC 7009, for which the SDK has no function. Revoking a refresh token also ends its access tokens, where the provider can. */
async function revoke(provider: Provider, tokens: Tokens, server: RemoteServer | undefined): Promise<boolean> {
  if (!provider.revocationUrl) return false;
  const client = clientOf(provider, server?.oauth);
  const { client_id, client_secret = "" } = client;
  const method = selectClientAuthMethod(client, provider.metadata.token_endpoint_auth_methods_supported ?? []);
  const body = new URLSearchParams({
    token: tokens.refresh ?? tokens.access,
    token_type_hint: tokens.refresh ? "refresh_token" : "access_token",
    ...(method !== "client_secret_basic" && { client_id }),
    ...(method === "client_secret_post" && { client_secret }),
  });
  const basic = `Basic ${Buffer.from(`${client_id}:${client_secret}`).toString("base64")}`;
  const headers = new Headers(method === "client_secret_basic" ? { authorization: basic } : {});
  // The owner is told of a failure, and can revoke the tokens at the provider.
  const response = await providerFetch(provider.resource)(provider.revocationUrl, {
    method: "POST",
    headers,
    body,
  }).catch(() => undefined);
  await response?.body?.cancel();
  return response?.ok ?? false;
}
