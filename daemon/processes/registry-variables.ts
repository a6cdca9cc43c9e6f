/** Finds the variables that choose package registries, and strips credentials from their values. */

const MAX_SETTING_LENGTH = 8192;
const ADDRESSES = new RegExp(
  `^(${[
    "npm_config_registry|NPM_CONFIG_REGISTRY|YARN_REGISTRY|YARN_NPM_REGISTRY_SERVER|COREPACK_NPM_REGISTRY",
    "(PIP|UV)_(EXTRA_)?INDEX_URL|UV_(DEFAULT_)?INDEX|UV_PYTHON_INSTALL_MIRROR",
    "CARGO_REGISTRIES_\\w+_INDEX|GOPROXY|GOSUMDB|MVNW_REPOURL",
  ].join("|")})$`,
);
/** These hold host names, patterns, public keys or a word. */
const PLAIN =
  /^(COREPACK_(INTEGRITY_KEYS|ENABLE_AUTO_PIN)|PIP_TRUSTED_HOST|UV_INSECURE_HOST|YARN_UNSAFE_HTTP_WHITELIST|GO(PRIVATE|NOPROXY|NOSUMDB|INSECURE|TOOLCHAIN))$/;
/** An address may follow a name, as in uv's `corp=https://…`, or a protocol, as in Cargo's `sparse+https://…`. */
const ADDRESS = /^((?:[\w.-]+=)?(?:sparse\+)?)(https?:\/\/.*)$/i;
/** A comma or a bar separates Go's entries, but may also be part of a password. */
const SEPARATOR = /(\s+|[,|](?=\w+:\/\/|(?:direct|off)(?:$|[,|])))/;
const GO_KEYWORD = /^(direct|off)$/;
/** The name and public key of Go's checksum database, which come first in GOSUMDB. */
const NAME = /^[\w.-]+(\+[\w+/=]+)?$/;
/** Replaces a token. The address itself is kept, or a tool would ask the public registry for private packages. */
const WITHHELD = "token-withheld-by-farhand";
/** What comes before the token in the addresses of Gemfury, Cloudsmith, MyGet, packagecloud and Anaconda. */
const BEFORE_TOKEN = /^(.*-proxy\.fury\.io|dl\.cloudsmith\.io)$|\/(auth|priv|t|token)$/;
/** Azure DevOps paths have GUIDs for projects and feeds, which look like tokens. They never have a real token. */
const NAMES_BY_GUID = /(^|\.)(dev\.azure|visualstudio)\.com$/;
const MIN_TOKEN_LENGTH = 16;
const MIN_SWITCHES = 5;

/** Those of `variables` that choose a registry, without their credentials. */
export function registryVariables(variables: Record<string, string | undefined>): Record<string, string> {
  const kept = Object.entries(variables).flatMap(([name, value]) => {
    if (value === undefined || value.length > MAX_SETTING_LENGTH) return [];
    if (PLAIN.test(name)) return [[name, value]];
    const addresses = ADDRESSES.test(name) && publicAddresses(value);
    return addresses ? [[name, addresses]] : [];
  });
  return Object.fromEntries(kept);
}

/** An address without its credentials and query. Undefined if it isn't a web address, or is unclear. */
export function publicAddress(setting: unknown): string | undefined {
  const [, prefix = "", address = ""] = (typeof setting === "string" && ADDRESS.exec(setting.trim())) || [];
  if (address.length > MAX_SETTING_LENGTH || !URL.canParse(address)) return undefined;
  const { origin, hostname, pathname, search, hash } = new URL(address);
  // A password with "/", "?" or "#" in it ends the host early, and leaves its "@" in the rest of the URL. The only
  // harmless "@" is that of an npm scope, right after a "/".
  if (/[^/]@|@[^/]*[.:]/.test(pathname + search + hash)) return undefined;
  return prefix + origin + (pathname === "/" && !address.endsWith("/") ? "" : withoutTokens(hostname, pathname));
}

function withoutTokens(host: string, path: string): string {
  if (NAMES_BY_GUID.test(host)) return path;
  const segments = path.split("/");
  const isToken = (segment: string, at: number) =>
    looksRandom(segment) || (segment.length >= 8 && BEFORE_TOKEN.test(host + segments.slice(0, at).join("/")));
  return segments.map((segment, at) => (isToken(segment, at) ? WITHHELD : segment)).join("/");
}

/** A name that a person chose seldom switches between letters and digits, or from small letters to capitals. */
function looksRandom(segment: string): boolean {
  const switches = segment.match(/[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])/g)?.length ?? 0;
  const hasLongMixedWord = segment
    .split(/[\W_]/)
    .some((word) => word.length >= MIN_TOKEN_LENGTH && /\d[A-Za-z]/.test(word));
  return hasLongMixedWord || (segment.length >= MIN_TOKEN_LENGTH && switches >= MIN_SWITCHES);
}

/** `publicAddress` for a list. It keeps the separators, and leaves out entries that can't be parsed safely. */
export function publicAddresses(list: string): string {
  const parts = list.trim().split(SEPARATOR);
  const entries = parts.flatMap((part, index) => {
    const isWord = (index === 0 ? NAME : GO_KEYWORD).test(part);
    const entry = index % 2 === 0 && (isWord ? part : publicAddress(part));
    return entry ? [entry, parts[index + 1]?.trim() || " "] : [];
  });
  return entries.slice(0, -1).join("");
}
