/** Where the brain is, and which token to show it. The `farhand` command and the library find it the same way. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { farhandHome } from "../../common/home.ts";
import { isLoopback } from "../../common/loopback.ts";
import { codeOf } from "../../common/problem.ts";
import { readTomlFile } from "../../common/toml-file.ts";
import { FarhandError } from "./errors.ts";
import type { Endpoint } from "./node-transport.ts";
import type { FarhandOptions } from "./types.ts";

export const DEFAULT_HTTP = "127.0.0.1:7420";

/** The files that clients read. The first three let them find, verify and authenticate to this computer's brain. */
export const clientFiles = (home: string) => ({
  certificate: join(home, "brain", "certificate.pem"),
  token: join(home, "brain", "token"),
  url: join(home, "brain", "url"),
  /** Written by `farhand login`. */
  login: join(home, "login.toml"),
});

export function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8").trim() || undefined;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

interface Configured extends FarhandOptions {
  home: string;
  /** Where a brain of this home would listen, as HOST:PORT. */
  http: string;
  origins?: { url?: string; token?: string; http?: string };
  heedsLogin?: boolean;
}

export type FoundEndpoint = Endpoint & { from: { url?: string; token?: string } };

/** Picks the brain from the settings, else the last login, else this home. A saved token goes only to its own brain. */
export function chooseEndpoint({ home, http, origins = {}, heedsLogin = true, ...given }: Configured): FoundEndpoint {
  const files = clientFiles(home);
  const login = heedsLogin ? readLogin(files.login) : undefined;
  const ownUrl = readIfPresent(files.url);
  const urls = [
    { value: given.url, from: origins.url },
    { value: login?.url, from: files.login },
    { value: ownUrl, from: files.url },
  ];
  const { value: url = `http://${http}`, from } = urls.find(({ value }) => value) ?? { from: origins.http };
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
    throw new FarhandError(`The brain's URL can't be "${url}".`, "It must start with http:// or https://.");
  const isHere = url === ownUrl || isLoopback(new URL(url).hostname);
  const tokens = [
    { value: given.token, from: origins.token },
    { value: login?.url === url ? login.token : undefined, from: files.login },
    { value: isHere ? readIfPresent(files.token) : undefined, from: files.token },
  ];
  const token = tokens.find(({ value }) => value);
  return {
    url,
    token: token?.value,
    allowHttp: given.allowHttp || (login?.url === url && login.allowHttp),
    certificate: url === ownUrl ? readIfPresent(files.certificate) : undefined,
    isLocal: url === ownUrl,
    from: { url: from, token: token?.from },
  };
}

function readLogin(path: string): { url: string; token: string; allowHttp: boolean } | undefined {
  const saved = readTomlFile(path);
  if (!saved) return undefined;
  const { url, token, allow_http: allowHttp = false } = saved;
  if (typeof url === "string" && typeof token === "string" && typeof allowHttp === "boolean")
    return { url, token, allowHttp };
  throw new FarhandError(`${path} is damaged.`, "Delete it, and run `farhand login` again.");
}

/** For the library, which reads only the four settings that a client needs. Options win over the environment and the file. */
export function findEndpointFor(options: FarhandOptions, env: NodeJS.ProcessEnv = process.env): Endpoint {
  // An unset variable in a script must not fall back to another brain, or to the owner's own token.
  for (const name of ["url", "token"] as const)
    if (options[name]?.trim() === "") throw new FarhandError(`The ${name} is empty.`, "Give one, or leave it out.");
  const home = farhandHome(env);
  const saved = readTomlFile(join(home, "farhand.toml")) ?? {};
  const setting = (name: string) => (env[`FARHAND_${name.toUpperCase()}`] || saved[name]?.toString())?.trim();
  const token = options.token?.trim() ?? setting("token");
  if (token && !/^[!-~]+$/.test(token))
    throw new FarhandError("The token is not valid.", "It must be ASCII text with no spaces.");
  return chooseEndpoint({
    home,
    token,
    url: (options.url ?? setting("url"))?.replace(/\/+$/, ""),
    http: setting("http") ?? DEFAULT_HTTP,
    allowHttp: options.allowHttp ?? /^(true|1|yes|on|y|enabled)$/i.test(setting("allow_http") ?? ""),
  });
}
