/** npm, and the tools that read its settings: pnpm, Yarn 1 and Corepack. */
import { join } from "node:path";
import { publicAddress } from "../../processes/registry-variables.ts";
import { corepackHome, inHome, pnpmSettings } from "./owner-folders.ts";
import type { Setup, Sources } from "./setup.ts";

const NPMRC_REGISTRY = /^[ \t]*((?:@[\w.-]+:)?registry)[ \t]*=[ \t]*["']?([^\s"']+)/gm;
const YARNRC_REGISTRY = /^[ \t]*"?((?:@[\w.-]+:)?registry)"?[ \t]+"?([^\s"]+)/gm;

export function npmSetup({ read, share, variables }: Sources): Setup {
  const { registry: yarnRegistry, ...yarnScopes } = registriesIn(read(inHome(".yarnrc")), YARNRC_REGISTRY);
  const registries = {
    ...yarnScopes,
    ...registriesIn(read(join(pnpmSettings(), "rc")), NPMRC_REGISTRY),
    ...registriesIn(read(inHome(".npmrc")), NPMRC_REGISTRY),
  };
  const lines = Object.entries(registries).map(([key, address]) => `${key}=${address}\n`);
  const npmrc = join(share("npmrc", lines.join("")).path, "npmrc");
  const corepackDefaults = read(join(corepackHome(), "lastKnownGood.json"));
  return {
    variables: {
      npm_config_userconfig: npmrc,
      pnpm_config_userconfig: npmrc,
      YARN_REGISTRY: variables.YARN_REGISTRY ?? yarnRegistry,
      // Their update checks would ask the owner to allow a host that the work doesn't need.
      npm_config_update_notifier: "false",
      pnpm_config_update_notifier: "false",
      COREPACK_ENABLE_DOWNLOAD_PROMPT: "0",
    },
    cacheFiles: corepackDefaults ? { "node/corepack/lastKnownGood.json": corepackDefaults } : {},
  };
}

function registriesIn(text: string, line: RegExp): Record<string, string> {
  const entries = [...text.matchAll(line)].map(([, key, address]) => [key, publicAddress(address)]);
  return Object.fromEntries(entries.filter(([, address]) => address));
}
