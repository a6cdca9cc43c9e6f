/** What the brain keeps of the owner's OAuth sign-in to each remote server. Every replica reads the same rows. */
import { createHash } from "node:crypto";
import type { AuthorizationServerMetadata, OAuthClientInformationMixed } from "@modelcontextprotocol/client";
import { literal, quoted } from "../../../common/literal.ts";
import { readSaved, save } from "../../store/saved.ts";
import type { Db, Tx } from "../../store/store.ts";
import { getTask } from "../../tasks/tasks.ts";
import { alertOwner } from "../../threads/notices.ts";
import type { RemoteServer } from "./remote-server.ts";

/** The authorization server as it was discovered at sign-in. It is never looked up again, so no server can redirect a token. */
export interface Provider {
  metadata: AuthorizationServerMetadata;
  revocationUrl: string | undefined;
  /** A secret from the configuration isn't stored here. */
  client: OAuthClientInformationMixed;
  /** The MCP server that the tokens are for. */
  resource: string;
  scope: string | undefined;
}

export interface Tokens {
  access: string;
  refresh: string | undefined;
  /** Both are undefined if the provider gave no lifetime. */
  refreshAt: number | undefined;
  expiresAt: number | undefined;
}

/** What a server said when it refused a request. */
export interface Challenge {
  scope: string | undefined;
  resourceMetadataUrl: string | undefined;
  /** The token is valid, but doesn't allow that request. */
  lacksScope: boolean;
}

export interface SignIn {
  provider?: Provider | undefined;
  tokens?: Tokens | undefined;
  /** Until this time, one caller is spending the refresh token and all others wait. */
  refreshingUntil?: number | undefined;
  /** Set while the server waits for a new sign-in. */
  challenge?: Challenge | undefined;
  /** A sign-in that the owner has begun. The earlier tokens stay in use until it is finished. */
  pending?: { provider: Provider; state: string; verifier: string; redirectUrl: string; expiresAt: number } | undefined;
}

const sourceOf = (name: string) => `mcp.${name}`;
const SIGN_IN_KEY = "sign-in:";
const TOLD_KEY = "told ";

/** The key includes the URL's hash, so a name that is changed to point at another server doesn't get the old tokens. */
const keyOf = ({ url }: RemoteServer) => SIGN_IN_KEY + createHash("sha256").update(url).digest("hex");

export async function readSignIn(db: Db, server: RemoteServer): Promise<SignIn> {
  return JSON.parse((await readSaved(db, sourceOf(server.name), keyOf(server))) ?? "{}");
}

export async function changeSignIn(tx: Tx, server: RemoteServer, change: SignIn): Promise<void> {
  const changed = { ...(await readSignIn(tx.db, server)), ...change };
  await save(tx, sourceOf(server.name), keyOf(server), JSON.stringify(changed));
}

/** Replaces all that was kept for the server. */
export async function saveNewSignIn(tx: Tx, server: RemoteServer, provider: Provider, tokens: Tokens): Promise<void> {
  await forgetSignIns(tx, server.name);
  await changeSignIn(tx, server, { provider, tokens });
}

/** Deletes and returns the sign-ins stored under that name, for every URL that it has had. */
export async function forgetSignIns(tx: Tx, name: string): Promise<SignIn[]> {
  const rows = await tx.db.deleteFrom("sourceState").where("source", "=", sourceOf(name)).returningAll().execute();
  return rows.filter(({ key }) => key.startsWith(SIGN_IN_KEY)).map(({ value }) => JSON.parse(value));
}

/** Called after a restore, because a backup's tokens may have been used up or signed out since. */
export async function forgetAllSignIns(tx: Tx): Promise<void> {
  await tx.db.deleteFrom("sourceState").where("source", "like", sourceOf("%")).execute();
}

/** Tells the owner, once for each task, that a call was refused for want of a sign-in. */
export async function askForSignIn(tx: Tx, server: RemoteServer, taskId: string, challenge: Challenge): Promise<void> {
  const { name } = server;
  await changeSignIn(tx, server, { challenge });
  if (await readSaved(tx.db, sourceOf(name), TOLD_KEY + taskId)) return;
  await save(tx, sourceOf(name), TOLD_KEY + taskId, "yes");
  const { title, threadId } = await getTask(tx.db, taskId);
  const scope = literal(challenge.scope?.slice(0, 200) ?? "unnamed");
  const need = challenge.lacksScope ? `a sign-in that allows more (scope: ${scope})` : "you to sign in";
  const first =
    challenge.lacksScope && server.oauth.scopes ? "Add that to its `scopes`, restart the brain, and run" : "Run";
  const text = `${quoted(title)} can't use the MCP server ${literal(name)}, which needs ${need}. ${first} \`farhand mcp login ${name}\`.`;
  await alertOwner(tx, threadId, text);
}
