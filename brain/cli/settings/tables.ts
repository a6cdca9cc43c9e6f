/** The tables of farhand.toml whose names the owner chooses, such as [presets.NAME]. They have no variables. */
import { z } from "zod";
import { MCP_NAME_PATTERN, MCP_NAME_RULE } from "../../../common/limits.ts";
import { Problem } from "../../../common/problem.ts";
import type { RemoteServers } from "../../roles/worker/mcp.ts";
import { Preset } from "../../tasks/presets.ts";
import { isLoopback, secretOf } from "./definitions.ts";

const MAX_TABLES = 100;

function named<Table extends z.ZodType>(table: Table) {
  return z
    .record(z.string().regex(MCP_NAME_PATTERN), table, {
      error: ({ code }) => (code === "invalid_key" ? `A name is ${MCP_NAME_RULE}` : undefined),
    })
    .refine((all) => Object.keys(all).length <= MAX_TABLES, `There may be ${MAX_TABLES} at most`)
    .default({});
}

const RemoteServer = z
  .strictObject({
    url: z.url({ protocol: /^https?$/, abort: true }),
    token_env: z.string().optional(),
    outsiders: z.boolean().default(false),
  })
  .refine(
    ({ url, token_env }) => !token_env || url.startsWith("https:") || isLoopback(new URL(url).hostname),
    "A token is sent only over https",
  );

const Tables = z.object({ presets: named(Preset), mcp: named(RemoteServer) });
export type Tables = z.infer<typeof Tables>;

export const TABLE_NAMES = Object.keys(Tables.shape);

export function parseTables(saved: Record<string, unknown>, file: string): Tables {
  const { data, error } = Tables.safeParse(saved);
  if (data) return data;
  const [issue] = error.issues;
  throw new Problem(`In ${file}, ${issue?.path.join(".")} is wrong. ${issue?.message}.`, "Correct that setting.");
}

/** A secret that farhand.toml names by its variable. */
function secretIn(variable: string, table: string, env: NodeJS.ProcessEnv = process.env): string {
  const { data } = secretOf(variable).schema.safeParse(env[variable]);
  if (data) return data;
  throw new Problem(
    `[${table}] needs ${variable}, which is empty or has spaces in it.`,
    "Set it where the brain runs.",
  );
}

export function remoteServers({ mcp }: Tables): RemoteServers {
  return new Map(
    Object.entries(mcp).map(([name, { url, token_env, outsiders }]) => [
      name,
      { url, outsiders, token: token_env && secretIn(token_env, `mcp.${name}`) },
    ]),
  );
}
