/** The tables of farhand.toml whose names the owner chooses, such as [presets.NAME]. They have no variables. */

import { z } from "zod";
import { isLoopback } from "../../common/loopback.ts";
import { Problem } from "../../common/problem.ts";
import type { RemoteServers } from "../calls/results/errands.ts";
import { named, SourceSettings } from "../connectors/settings.ts";
import { Preset } from "../tasks/presets.ts";
import { secretOf } from "./definitions.ts";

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

const Tables = z.object({ presets: named(Preset), mcp: named(RemoteServer), sources: SourceSettings.prefault({}) });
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

export function remoteServers({ mcp }: Tables): RemoteServers {
  return new Map(
    Object.entries(mcp).map(([name, { url, token_env, outsiders }]) => [
      name,
      { url, outsiders, token: token_env && secretIn(token_env, `mcp.${name}`) },
    ]),
  );
}
