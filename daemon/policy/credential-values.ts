/** Finds the texts in a file that must not reach the brain. A common word is never one, because it would be masked everywhere. */
import { basename } from "node:path";
import { textOf } from "./small-file.ts";

const MAX_LINE_LENGTH = 8192;
const VARIABLES_FILE = /^\.env|\.(env|vars)$/i;
/** These hold mostly what is no secret. */
const STATE_FILE = /\.(json|tfstate|backup)$/i;
const SECRET_KEY =
  /secret|passw|(token|pwd|pass|[\W_]auth|^auth|ident|credentials?|key|keydata|salt|dsn|header|authorization)$/i;
const PUBLIC_KEY = /public|publishable|always-?auth|signingkey|(file|path|ur[il]|name|length|manager)$/i;
/** As in a .env file, INI, TOML, YAML and JSON. Several may share a line. */
const ASSIGNMENT = /(?<![\w.-])([\w.-]{1,100})["']?[ \t]*(?:=|:(?!\/\/))[ \t]*("[^"]*"|'[^']*'|[^\s=].*?(?=[ \t]#|$))/g;
/** Those inside a longer line: in JSON, XML, git's credential helpers, .netrc and Yarn's settings. */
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
/** It names another variable, a file or a blank to fill in. */
const REFERENCE = /\$[{(]|\$[A-Z_]{3}|^[$<`]|^\{\{|^%\w+%$|^(~|\.\.?)?\/[a-z.]+(\/|$)/;
const PLAIN =
  /^([\d.,:]*|true|false|[a-z]{1,12}|[A-Z]{1,8}|(\w+:\/\/)?(localhost|127\.0\.0\.1)[:\d]*(\/\w*)?|[[{]|[[{][\]}],?)$/;

const isRandom = (text: string) => /^[\w+/=.-]{20,}$/.test(text) && /\d\D+\d+\D+\d/.test(text) && /[a-z]/i.test(text);
const isDistinctive = (text: string) =>
  text.length >= 16 || (text.length >= 8 && /\D/.test(text) && /[^a-z_-]/i.test(text));

/** The passwords and tokens in the addresses that a text has. */
function credentialsInAddresses(text: string): string[] {
  return [...text.matchAll(ADDRESS)].flatMap(([, user = "", password = "", rest = ""]) => {
    if (REFERENCE.test(password) || REFERENCE.test(user)) return [];
    const inQuery = [...rest.matchAll(/[?&]([\w-]+)=([^&#]+)/g)].flatMap(([, key = "", value = ""]) =>
      SECRET_KEY.test(key) && isDistinctive(value) ? value : [],
    );
    const isPlaceholder = /^(x-oauth-basic)?$/.test(password);
    if (isPlaceholder) return [...inQuery, ...(user.length >= 16 ? [user] : [])];
    return [...inQuery, isDistinctive(password) ? password : `:${password}@`];
  });
}

/** The credentials in a file of settings, whose other lines are no secret. */
export function credentialsIn(name: string, text: string): string[] {
  return linesOf(text).flatMap((line) => {
    const values = assignmentsIn(line).flatMap(([whole = "", key = "", value = ""]) => {
      if (REFERENCE.test(value) || /^(|true|false|null|\d{1,5}|[[{][\]}]?,?)$/i.test(value)) return [];
      // A header's value comes after the word for its kind.
      const token = value.replace(/^.*\b(bearer|basic) +/i, "");
      if (SECRET_KEY.test(key) && !PUBLIC_KEY.test(key)) return isDistinctive(token) ? token : whole.trim();
      if (!VARIABLES_FILE.test(name) || PLAIN.test(value)) return [];
      return isRandom(value) ? value : whole;
    });
    return [...credentialsInAddresses(line), ...values];
  });
}

/** The same for a file that is hidden whatever it holds. */
export function privateTextsIn(name: string, text: string): string[] {
  const isTold = (line: string) =>
    (line.length >= 16 || (line.length >= 8 && /\d/.test(line))) && !/^(#|-----)/.test(line);
  const others = STATE_FILE.test(name) ? [] : linesOf(text).filter(isTold);
  const isVariable = (line: string) => VARIABLES_FILE.test(name) && assignmentsIn(line).length > 0;
  return [...credentialsIn(name, text), ...others.filter((line) => !isVariable(line))];
}

export const holdsCredentials = (path: string) => credentialsIn(basename(path), textOf(path)).length > 0;

function linesOf(text: string): string[] {
  if (text.includes("\0")) return [];
  return text.split(/[\r\n]+/).map((line) => line.trim().slice(0, MAX_LINE_LENGTH));
}

/** Each as its whole text, its key and its value. npm's keys begin with an address. */
function assignmentsIn(line: string): string[][] {
  const plain = [...line.replace(/^"?\/\/[^=\s]*:(?=_)/, "").matchAll(ASSIGNMENT)].map(
    ([whole, key = "", value = ""]) => [whole, key, value.replace(/^(["'])(.*)\1$/, "$2").trim()],
  );
  return [...plain, ...[...line.matchAll(NESTED)].map(([whole, ...parts]) => [whole, ...parts.filter(Boolean)])];
}
