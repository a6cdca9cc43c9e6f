import { chooseEndpoint, type FoundEndpoint, readIfPresent } from "../../clients/typescript/find-brain.ts";
import type { Endpoint } from "../../clients/typescript/node-transport.ts";
import { formatAddress } from "./definitions.ts";
import { brainFiles } from "./files.ts";
import { loadSettings, type Settings } from "./load.ts";

export function findEndpoint(
  { home, values, origins }: Settings = loadSettings(),
  { heedsLogin = true } = {},
): FoundEndpoint {
  const { url, token, allow_http: allowHttp } = values;
  return chooseEndpoint({ home, url, token, allowHttp, http: formatAddress(values.http), origins, heedsLogin });
}

/**
 * The endpoint of this home's own brain, even if clients here point at another. If no brain has run here, the one that
 * the settings name.
 */
export function ownEndpoint(settings: Settings): Endpoint {
  const { database_url: isReplicated, url: given } = settings.values;
  const url = (isReplicated && given) || (readIfPresent(brainFiles(settings.home).url) ?? given);
  return findEndpoint({ ...settings, values: { ...settings.values, url } }, { heedsLogin: false });
}
