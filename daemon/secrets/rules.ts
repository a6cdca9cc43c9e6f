/** Checks a secret's name and its value. */
import { SECRET_NAME_PATTERN, SECRET_NAME_RULE } from "../../common/limits.ts";
import { Problem } from "../../common/problem.ts";

/** Servers refuse a longer header, and Windows a much longer environment. */
const MAX_VALUE_BYTES = 16 * 1024;

/** Variables that decide how a job runs or where its traffic goes. */
const RESERVED = new RegExp(
  `^(${[
    "PATH PATHEXT HOME USER USERNAME USERPROFILE LOGNAME SHELL COMSPEC SYSTEMROOT PWD OLDPWD TMPDIR TEMP TMP TZ TERM",
    "LANG LANGUAGE LC_.* XDG_.* IFS ENV BASH_.* SHELLOPTS BASHOPTS CDPATH PS[0-4] PROMPT_COMMAND UID EUID PPID _ __PROTO__",
    "LD_(PRELOAD|LIBRARY_PATH|AUDIT|DEBUG.*) DYLD_.* NODE_(OPTIONS|PATH|USE_ENV_PROXY|TLS_.*) PYTHON(PATH|HOME|STARTUP)",
    "(HTTPS?|ALL|NO)_PROXY SSL_CERT_.* .*_CA_BUNDLE .*_CAINFO NODE_EXTRA_CA_CERTS PIP_CERT NPM_CONFIG_.*",
    "GIT_(CONFIG.*|SSH|SSH_COMMAND|SSL_.*|DIR|ASKPASS|EDITOR|PAGER) EDITOR VISUAL PAGER SSH_AUTH_SOCK DBUS_.* FARHAND_.*",
  ]
    .join(" ")
    .replaceAll(" ", "|")})$`,
  "i",
);

export function checkSecretName(name: string): void {
  // The error doesn't repeat the name, because the user may have typed the value there by mistake.
  if (!SECRET_NAME_PATTERN.test(name)) {
    throw new Problem(
      `A secret's name becomes an environment variable: ${SECRET_NAME_RULE}.`,
      "Choose one such as GITHUB_TOKEN. The value is asked for, or read from standard input.",
    );
  }
  if (RESERVED.test(name)) {
    throw new Problem(
      `A secret can't be named ${name}: jobs need that variable for something else.`,
      "Choose another name, such as GITHUB_TOKEN.",
    );
  }
}

export function checkSecretValue(name: string, value: string): void {
  if (value.trim() === "") throw new Problem(`The value of ${name} is empty.`, "Nothing was changed. Give it a value.");
  if (Buffer.byteLength(value) > MAX_VALUE_BYTES) {
    throw new Problem(`The value of ${name} is over ${MAX_VALUE_BYTES} bytes.`, "Give the token or password alone.");
  }
  if (value.includes("\0") || value.includes("\ufffd")) {
    throw new Problem(`The value of ${name} is not UTF-8 text.`, "Save it as UTF-8, or encode binary data as base64.");
  }
}
