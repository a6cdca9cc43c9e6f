/**
 * Finds the texts in a file that must not reach the brain. A common word never counts, because it would be masked
 * everywhere.
 */
import { statSync } from "node:fs";
import { basename } from "node:path";
import { MAX_FILE_BYTES, textOf } from "./small-file.ts";

/** A longer line is read in parts of this length, which overlap by half. */
const MAX_LINE_LENGTH = 8192;
const LONG_VALUE = /(?<![\w.-])([\w.-]{1,100})["']?[ \t]{0,9}[=:][ \t]{0,9}["']?([^\s"']{4096,})/g;
const PIECE_LENGTH = 1024;
const VARIABLES_FILE = /^\.env|\.(env|vars)(~|\.\w+)?$/i;
/** Most of what these files hold is not secret. */
const STATE_FILE = /\.(json|tfstate|backup)$/i;
const SECRET_KEY =
  /secret|passw|(token|pwd|pass|[\W_]auth|^auth|ident|credentials?|key|keydata|salt|dsn|header|authorization)$/i;
/** Under these keys, even a plain word or a few digits count as a credential. */
const SHORT_KEY = /(password|passwd|pwd|pass|token|secret)$/i;
/** Every value in these is meant as a secret, whatever its key. */
const SECRETS_FILE = /^secrets\./i;
/** Bundler keeps a host's credentials under the host's name. */
const BUNDLER_HOST = /^BUNDLE_(?!BUILD__|MIRROR__|LOCAL__|GEM__)\w+__[A-Z]{2,}$/;
/** Variables that say how a program runs. */
const SETTING_KEY =
  /(^|_)(region|zone|tz|lang|locale|lc_all|env|mode|level|profile|version|name|host|port|dir|home|root|path|file|opts|options|\w*flags)$/i;
/** The tokens of well-known services, recognised by their prefix. */
const KNOWN_TOKEN =
  /\b(gh[pousr]_|github_pat_|glpat-|npm_|pypi-|hf_|xox[a-z]-|[sr]k_(live|test)_|sk-|whsec_|AKIA|AIza)(?=[\w-]{0,200}[\dA-Z])(?!config_)[\w-]{16,}/g;
/** A line of a program, which other files are likely to have too. */
const CODE = /[;{}()>]$|^(import|from|use|using|package|return|def|class|<\?xml)\s/;
const PUBLIC_KEY = /public|publishable|always-?auth|signingkey|(file|path|ur[il]|name|length|manager)$/i;
/** An assignment as in a .env file, INI, TOML, YAML or JSON. Several may share a line. */
const ASSIGNMENT = /(?<![\w.-])([\w.-]{1,100})["']?[ \t]*(?:=|:(?!\/\/))[ \t]*("[^"]*"|'[^']*'|[^\s=].*?(?=[ \t]#|$))/g;
/** Assignments inside a longer line: in JSON, XML, git's credential helpers, .netrc and Yarn's settings. */
const NESTED = new RegExp(
  [
    /"([\w.-]{1,100})"\s*:\s*"([^"]+)"/,
    /<(password)>([^<]+)</,
    /key="(\w{0,20}password)"\s+value="([^"]+)"/,
    /\b(password)=([^\s;"]+)/,
    /(?<=^|\b(?:login|machine)\s{1,9}\S{1,200}\s{1,9})(password)\s+([^\s=:]\S*)/,
    /(_authToken|_auth)"? +"([^"]+)"/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gi",
);
const ADDRESS = /\b[a-z][a-z\d+]{1,20}:\/\/(?:([^\s/:@"']*)(?::([^\s/@"']*))?@)?([^\s"']*)/gi;
/** An option and its value in a JSON list of arguments. */
const ARGUMENT = /"--([\w-]{1,100})(?:",\s{0,100}"|=)([^"\s-][^"\s]*)"/g;
/** Such as "apiVersion: v1" or "region = us-east-1". */
const PLAIN_SETTING = /^(- )?[a-z_-]+ ?[:=] ?([a-z/._-]{1,30}\d?|true|false)?$/i;
/** A value that refers to another variable or to a file, or is a placeholder to fill in. */
const REFERENCE = /\$[{(]|\$[A-Z_]{3}|^[$<`]|^\{\{|^%\w+%$|^(~|\.\.?)?\/[a-z.]+(\/|$)/;
const PLAIN =
  /^([\d.,:]*|true|false|[a-z]{1,12}|[A-Z]{1,8}|(\w+:\/\/)?(localhost|127\.0\.0\.1)[:\d]*(\/\w*)?|[[{]|[[{][\]}],?)$/;

const isSecretKey = (key: string) => BUNDLER_HOST.test(key) || (SECRET_KEY.test(key) && !PUBLIC_KEY.test(key));
const isRandom = (text: string) => /^[\w+/=.-]{20,}$/.test(text) && /\d\D+\d+\D+\d/.test(text) && /[a-z]/i.test(text);
const isDistinctive = (text: string) =>
  text.length >= 16 || (text.length >= 8 && /\D/.test(text) && /[^a-z_-]/i.test(text));

/**
 * A password that might be a common word. `whole` is the password with the text around it in its file. `key` is empty
 * for a password in a URL.
 */
export interface ShortPassword {
  whole: string;
  key: string;
  value: string;
}

export type Credential = string | ShortPassword;

/** The passwords and tokens in the URLs within `text`. */
function credentialsInAddresses(text: string): Credential[] {
  return [...text.matchAll(ADDRESS)].flatMap(([, user = "", password = "", rest = ""]) => {
    if (REFERENCE.test(password) || REFERENCE.test(user)) return [];
    const inQuery = [...rest.matchAll(/[?&](([\w-]+)=([^&#]+))/g)].flatMap(([, whole = "", key = "", value = ""]) => {
      if (!SECRET_KEY.test(key)) return [];
      return isDistinctive(value) ? value : SHORT_KEY.test(key) ? credentialIn("", [whole, key, value]) : [];
    });
    const isPlaceholder = /^(x-oauth-basic)?$/.test(password);
    if (isPlaceholder) return [...inQuery, ...(user.length >= 16 ? [user] : [])];
    return [...inQuery, isDistinctive(password) ? password : { whole: `:${password}@`, key: "", value: password }];
  });
}

export function everyCredentialIn(name: string, text: string): Credential[] {
  const found = linesOf(text).flatMap((line) => [
    ...credentialsInAddresses(line),
    ...(line.match(KNOWN_TOKEN) ?? []),
    ...assignmentsIn(line).flatMap((assignment) => credentialIn(name, assignment)),
  ]);
  const inArguments = [...text.matchAll(ARGUMENT)].flatMap(([whole, key = "", value = ""]) =>
    isDistinctive(value) || SHORT_KEY.test(key) ? credentialIn("", [whole, key, value]) : [],
  );
  // Long values are matched in the whole text, because one may be longer than the parts that its line is split into.
  const long = [...(text.length > MAX_LINE_LENGTH ? text.matchAll(LONG_VALUE) : [])].flatMap(
    ([, key = "", value = ""]) =>
      isSecretKey(key) || VARIABLES_FILE.test(name) ? partsOf(value, PIECE_LENGTH, PIECE_LENGTH) : [],
  );
  return [...found, ...inArguments, ...long];
}

/**
 * The credentials in a settings file whose other lines aren't secret. A short credential is returned with the text
 * around it.
 */
export function credentialsIn(name: string, text: string): string[] {
  return [...new Set(everyCredentialIn(name, text).map((found) => (typeof found === "string" ? found : found.whole)))];
}

function credentialIn(name: string, [whole = "", key = "", value = ""]: string[]): Credential[] {
  if (REFERENCE.test(value) || /^(|true|false|null|[[{][\]}]?,?)$/i.test(value)) return [];
  if (/^\d{1,5}$/.test(value) && !(value.length >= 4 && SHORT_KEY.test(key))) return [];
  // Strip the scheme from the value of an Authorization header.
  const token = value.replace(/^.*\b(bearer|basic) +/i, "");
  if (isSecretKey(key)) return [[token, value].find(isDistinctive) ?? { whole: whole.trim(), key, value }];
  if (!(VARIABLES_FILE.test(name) || SECRETS_FILE.test(name)) || PLAIN.test(value)) return [];
  if (isRandom(value) && !value.startsWith("--")) return [value];
  return SETTING_KEY.test(key) && !/secret|passw|token|key/i.test(value) ? [] : [whole];
}

/** The other private lines of a file that is always hidden. Lines that any file might have are left out. */
export function privateLinesIn(name: string, text: string): string[] {
  if (STATE_FILE.test(name)) return [];
  return linesOf(text).filter((line) => {
    if (line.length < (/\d/.test(line) ? 8 : 16) || /^(#|-----)/.test(line)) return false;
    const [[, key = "", value = ""] = []] = assignmentsIn(line);
    // A password may have a dollar sign in it, and then looks like a reference.
    const hasDollar = value.includes("$") && !/^\$(\{[^}]*\}|[A-Z_]+)$/.test(value);
    if (hasDollar && (isSecretKey(key) || value.includes("@"))) return true;
    if (key && VARIABLES_FILE.test(name)) return false;
    return !CODE.test(line) && !PLAIN_SETTING.test(line);
  });
}

/** A file that is too large to read before each job is assumed to hold credentials. */
export function holdsCredentials(path: string): boolean {
  try {
    const stats = statSync(path);
    return stats.isFile() && (stats.size > MAX_FILE_BYTES || credentialsIn(basename(path), textOf(path)).length > 0);
  } catch {
    // No job can read it either.
    return false;
  }
}

function linesOf(text: string): string[] {
  if (text.includes("\0")) return [];
  // Minified JSON is one long line.
  const lines = text
    .split(/[\r\n]+/)
    .flatMap((line) => (line.length > MAX_LINE_LENGTH ? line.split(/, ?(?=")/) : line));
  return lines.flatMap((line) => partsOf(line.trim(), MAX_LINE_LENGTH, MAX_LINE_LENGTH / 2));
}

/**
 * Splits `text` into parts of `length`, `step` apart. The last part ends at the end of the text, and is as long as the
 * others.
 */
function partsOf(text: string, length: number, step: number): string[] {
  const parts: string[] = [];
  for (let at = 0; at + length < text.length; at += step) parts.push(text.slice(at, at + length));
  return [...parts, text.slice(-length)];
}

/** Returns each assignment as [whole text, key, value]. The registry URL at the start of npm's keys is dropped. */
function assignmentsIn(line: string): string[][] {
  const plain = [...line.replace(/^"?\/\/[^=\s]*:(?=_)/, "").matchAll(ASSIGNMENT)].map(
    ([whole, key = "", value = ""]) => [whole, key, value.replace(/^(["'])(.*)\1$/, "$2").trim()],
  );
  return [...plain, ...[...line.matchAll(NESTED)].map(([whole, ...parts]) => [whole, ...parts.filter(Boolean)])];
}
