/** The tables of farhand.toml that have no variables, such as [presets.NAME] and [search]. */

import { z } from "zod";
import { isLoopback } from "../../common/loopback.ts";
import { Problem } from "../../common/problem.ts";
import { AgentSettings, type RemoteAgents } from "../calls/a2a/agents.ts";
import { DEFAULT_REDIRECT_URL } from "../calls/mcp/remote-server.ts";
import type { RemoteServers } from "../calls/results/errands.ts";
import { type SearchEngine, SearchSettings } from "../calls/web/search-settings.ts";
import { named, SourceSettings } from "../connectors/settings.ts";
import { Preset } from "../tasks/presets.ts";
import { secretOf } from "./definitions.ts";

const isSecure = (url: string) => new URL(url).protocol === "https:" || isLoopback(new URL(url).hostname);
const webUrl = z.url({ protocol: /^https?$/, abort: true });

const RemoteServer = z
  .strictObject({
    url: webUrl,
    token_env: z.string().optional(),
    outsiders: z.boolean().default(false),
    client_id: z.string().min(1).optional(),
    client_secret_env: z.string().optional(),
    scopes: z.array(z.string().regex(/^\S+$/, "A scope is one word")).optional(),
    redirect_url: webUrl.refine(isSecure, "It must be https, or on loopback").default(DEFAULT_REDIRECT_URL),
  })
  .refine(
    ({ url, token_env, client_id }) => !(token_env || client_id) || isSecure(url),
    "A token is sent only over https",
  )
  .refine(
    ({ token_env, client_id, scopes }) => !token_env || !(client_id || scopes),
    "With token_env there is no OAuth, so no client_id or scopes",
  )
  .refine(({ client_id, client_secret_env }) => client_id || !client_secret_env, "client_secret_env needs a client_id");

const Tables = z.object({
  presets: named(Preset),
  mcp: named(RemoteServer),
  agents: named(AgentSettings),
  search: SearchSettings.optional(),
  sources: SourceSettings.prefault({}),
});
export type Tables = z.infer<typeof Tables>;

export const TABLE_NAMES = Object.keys(Tables.shape);

export function parseTables(saved: Record<string, unknown>, file: string): Tables {
  const { data, error } = Tables.safeParse(saved);
  if (data) return data;
  const [issue] = error.issues;
  throw new Problem(`In ${file}, ${issue?.path.join(".")} is wrong. ${issue?.message}.`, "Correct that setting.");
}

/** A secret that farhand.toml names by its variable. */
export function secretIn(variable: string, table: string, kind: "token" | "password" = "token"): string {
  const given = process.env[variable];
  const secret = kind === "token" ? secretOf(variable).schema.safeParse(given).data : given;
  if (secret) return secret;
  throw new Problem(
    `[${table}] needs ${variable}, which is empty${kind === "token" ? " or has spaces in it" : ""}.`,
    "Set it where the brain runs.",
  );
}

export function searchEngine({ search }: Tables): SearchEngine | undefined {
  return search && { ...search, key: search.key_env && secretIn(search.key_env, "search") };
}

export function remoteAgents({ agents }: Tables): RemoteAgents {
  return new Map(
    Object.entries(agents).map(([name, { url, token_env }]) => [
      name,
      { url, token: token_env && secretIn(token_env, `agents.${name}`) },
    ]),
  );
}

export function remoteServers({ mcp }: Tables): RemoteServers {
  return new Map(
    Object.entries(mcp).map(([name, table]) => {
      const secret = (variable: string | undefined) => variable && secretIn(variable, `mcp.${name}`);
      const oauth = {
        clientId: table.client_id,
        clientSecret: secret(table.client_secret_env),
        scopes: table.scopes,
        redirectUrl: table.redirect_url,
      };
      return [name, { name, url: table.url, outsiders: table.outsiders, token: secret(table.token_env), oauth }];
    }),
  );
}
