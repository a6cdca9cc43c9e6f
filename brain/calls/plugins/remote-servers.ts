import { installedPlugins } from "../../plugins/plugins.ts";
import type { Db } from "../../store/store.ts";
import { DEFAULT_REDIRECT_URL, type RemoteServer } from "../mcp/remote-server.ts";

/**
 * The servers of farhand.toml, plus the plugins' servers whose names are free. Outsiders can't use a plugin's server.
 */
export async function withPluginServers(db: Db, configured: Map<string, RemoteServer>) {
  const all = new Map(configured);
  const oauth = { clientId: undefined, clientSecret: undefined, scopes: undefined, redirectUrl: DEFAULT_REDIRECT_URL };
  for (const { contents } of await installedPlugins(db))
    for (const { name, url, headers, secrets } of contents.remoteServers) {
      const token = /^Bearer (.+)/i.exec(headers.authorization ?? "")?.[1];
      if (!all.has(name)) all.set(name, { name, url, token, outsiders: false, oauth, extra: { headers, secrets } });
    }
  return all;
}
