/** Finds a remote server's authorization server, and the client id under which the brain signs in there. */
import {
  checkResourceAllowed,
  computeScopeUnion,
  discoverOAuthServerInfo,
  type FetchLike,
  registerClient,
  resolveClientMetadata,
  resourceUrlFromServerUrl,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import { Problem } from "../../../common/problem.ts";
import { providerFetch, requireSafeAddress } from "./provider-access.ts";
import type { RemoteServer } from "./remote-server.ts";
import type { Challenge, Provider } from "./sign-in-state.ts";

const Revocation = z.object({ revocation_endpoint: z.string() });

/** `challenges` are the server's refusals, newest first. `earlier` is the provider of the last sign-in. */
export async function discoverProvider(
  server: RemoteServer,
  challenges: Challenge[],
  earlier: Provider | undefined,
): Promise<Provider> {
  const { name, url, oauth } = server;
  const { metadata, resourceMetadata, revocationUrl } = await readMetadata(url, challenges);
  if (!metadata)
    throw new Problem(
      "it names no OAuth authorization server.",
      `If it takes a token, set token_env in [mcp.${name}].`,
    );
  const { issuer } = metadata;
  requireSafeAddress(metadata.authorization_endpoint, url);
  if (!metadata.code_challenge_methods_supported?.includes("S256"))
    throw new Problem(`${issuer} doesn't offer PKCE with S256, which MCP requires.`);
  const resource = resourceMetadata?.resource ?? resourceUrlFromServerUrl(url).href;
  if (!checkResourceAllowed({ requestedResource: url, configuredResource: resource }))
    throw new Problem(`it asks for tokens that are meant for ${resource}.`, `Check the url in [mcp.${name}].`);
  if (earlier && earlier.client.client_id === oauth.clientId && earlier.metadata.issuer !== issuer)
    throw new Problem(
      `its client_id was used at ${earlier.metadata.issuer}, and it now names ${issuer}.`,
      `If that is right, run \`farhand mcp logout ${name}\` first.`,
    );

  const asked =
    computeScopeUnion(...challenges.map(({ scope }) => scope)) ?? resourceMetadata?.scopes_supported?.join(" ");
  const granted = earlier?.metadata.issuer === issuer ? earlier.scope : undefined;
  const wanted = oauth.scopes?.join(" ") ?? computeScopeUnion(granted, asked);
  // OpenID providers give a refresh token only for this scope. Alone, it would replace a provider's default scopes.
  const offline = wanted && metadata.scopes_supported?.includes("offline_access") ? "offline_access" : undefined;
  const scope = computeScopeUnion(wanted, offline);
  const found = { metadata, revocationUrl, resource, scope };
  if (oauth.clientId) return { ...found, client: { client_id: oauth.clientId } };

  if (!metadata.registration_endpoint)
    throw new Problem(
      `${issuer} doesn't let clients register themselves.`,
      `Register one there with the redirect URL ${oauth.redirectUrl}, and set client_id in [mcp.${name}].`,
    );
  const clientMetadata = resolveClientMetadata({
    redirectUrl: oauth.redirectUrl,
    clientMetadata: {
      client_name: "Farhand",
      redirect_uris: [oauth.redirectUrl],
      response_types: ["code"],
      token_endpoint_auth_method: ["none", "client_secret_basic", "client_secret_post"].find((method) =>
        metadata.token_endpoint_auth_methods_supported?.includes(method),
      ),
    },
  });
  const client = await registerClient(issuer, { metadata, clientMetadata, scope, fetchFn: providerFetch(url) });
  return { ...found, client };
}

async function readMetadata(url: string, challenges: Challenge[]) {
  const named = challenges.find(({ resourceMetadataUrl }) => resourceMetadataUrl)?.resourceMetadataUrl;
  const fetchDocument = providerFetch(url);
  // The SDK drops revocation_endpoint from an OpenID provider's metadata, which is the last document that it reads.
  let lastDocument: unknown;
  const fetchFn: FetchLike = async (address, init) => {
    const response = await fetchDocument(address, init);
    lastDocument = await response
      .clone()
      .json()
      .catch(() => undefined);
    return response;
  };
  const found = await discoverOAuthServerInfo(url, {
    resourceMetadataUrl: named ? new URL(named) : undefined,
    fetchFn,
  });
  return {
    metadata: found.authorizationServerMetadata,
    resourceMetadata: found.resourceMetadata,
    revocationUrl: Revocation.safeParse(lastDocument).data?.revocation_endpoint,
  };
}
