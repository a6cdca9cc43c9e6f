import { z } from "zod";
import type { Endpoint } from "../../clients/typescript/client.ts";
import { isLoopback } from "../../common/loopback.ts";
import { Problem } from "../../common/problem.ts";
import { readTomlFile } from "../../common/toml-file.ts";
import { formatAddress } from "./definitions.ts";
import { brainFiles, readIfPresent } from "./files.ts";
import { loadSettings, type Settings } from "./load.ts";

const Login = z.object({ url: z.string(), token: z.string(), allow_http: z.boolean().optional() });

/** The settings, else the last login, else the brain of this home. A saved token goes only to the brain it is for. */
export function findEndpoint(
  { home, values, origins }: Settings = loadSettings(),
  { heedsLogin = true } = {},
): Endpoint & { from: { url?: string; token?: string } } {
  const files = brainFiles(home);
  const saved = heedsLogin ? readTomlFile(files.login) : undefined;
  const login = saved && Login.safeParse(saved).data;
  if (saved && !login) throw new Problem(`${files.login} is damaged.`, "Delete it, and run `farhand login` again.");

  const ownUrl = readIfPresent(files.url);
  const urls = [
    { value: values.url, from: origins.url },
    { value: login?.url, from: files.login },
    { value: ownUrl, from: files.url },
  ];
  const { value: url = `http://${formatAddress(values.http)}`, from } = urls.find(({ value }) => value) ?? {
    from: origins.http,
  };
  const tokens = [
    { value: values.token, from: origins.token },
    { value: login?.url === url ? login.token : undefined, from: files.login },
    {
      value: url === ownUrl || isLoopback(new URL(url).hostname) ? readIfPresent(files.token) : undefined,
      from: files.token,
    },
  ];
  const token = tokens.find(({ value }) => value);
  return {
    url,
    token: token?.value,
    allowHttp: values.allow_http || (login?.url === url && login.allow_http === true),
    certificate: url === ownUrl ? readIfPresent(files.certificate) : undefined,
    isLocal: url === ownUrl,
    from: { url: from, token: token?.from },
  };
}

/** The brain of this home, wherever clients here are pointed. If none has run here, the one that the settings name. */
export function ownEndpoint(settings: Settings): Endpoint {
  const { database_url: isReplicated, url: given } = settings.values;
  const url = (isReplicated && given) || (readIfPresent(brainFiles(settings.home).url) ?? given);
  return findEndpoint({ ...settings, values: { ...settings.values, url } }, { heedsLogin: false });
}
