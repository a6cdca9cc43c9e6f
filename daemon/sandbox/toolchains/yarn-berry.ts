/** Yarn 2 and later, which read none of npm's settings. */
import { join } from "node:path";
import { publicAddress } from "../../processes/registry-variables.ts";
import { inHome } from "./owner-folders.ts";
import { listOf, parsed, type Setup, type Sources, stringOf, tableOf } from "./setup.ts";

const FILE = ".yarnrc.yml";

export async function yarnBerrySetup({ read, share, variables }: Sources): Promise<Setup> {
  const quiet = { YARN_ENABLE_TELEMETRY: "0" };
  const text = read(inHome(FILE));
  if (!text) return { variables: quiet };
  const owners = parsed((await import("js-yaml")).load, text);
  const registryOf = (table: unknown) => ({ npmRegistryServer: publicAddress(tableOf(table).npmRegistryServer) });
  const scopes = Object.entries(tableOf(owners.npmScopes)).map(([scope, table]) => [scope, registryOf(table)]);
  const settings = {
    ...registryOf(owners),
    npmScopes: Object.fromEntries(scopes),
    unsafeHttpWhitelist: listOf(owners.unsafeHttpWhitelist).flatMap((host) => stringOf(host) ?? []),
  };
  if (process.platform !== "linux") {
    const fromFile = {
      YARN_NPM_REGISTRY_SERVER: settings.npmRegistryServer,
      YARN_UNSAFE_HTTP_WHITELIST: settings.unsafeHttpWhitelist.join() || undefined,
    };
    return { variables: { ...quiet, ...fromFile, ...variables } };
  }
  // Yarn reads this file in every folder above a project, and the project's own wins, as it does over the owner's.
  const source = join(share(FILE, JSON.stringify(settings)).source, FILE);
  return { variables: quiet, mounts: [{ source, path: `/${FILE}`, access: "read" }] };
}
