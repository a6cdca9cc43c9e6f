/** The variables that make ordinary tools use the proxy and a job's secrets, with none of the owner's files changed. */

import { formatTarget } from "../net/target.ts";
import type { HostRule } from "../policy/host-rule.ts";
import { javaOptions } from "../processes/java-options.ts";
import type { JobSecret } from "../secrets/job-secrets.ts";
import type { TrustFiles } from "./trust.ts";

type Environment = Record<string, string>;
type Setting = [name: string, value: string];

const PROXY_VARIABLES =
  "HTTP_PROXY HTTPS_PROXY http_proxy https_proxy npm_config_proxy npm_config_https_proxy YARN_HTTP_PROXY YARN_HTTPS_PROXY";
const BYPASS_VARIABLES = "NO_PROXY no_proxy npm_config_noproxy";
const CA_VARIABLES =
  "SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT CARGO_HTTP_CAINFO AWS_CA_BUNDLE npm_config_cafile";
/** Git rewrites addresses by prefix, so each port has to be spelled out. */
const SSH_PORTS = ["", ":22", ":2222"];

/** With Windows' own TLS, git otherwise ignores GIT_SSL_CAINFO. */
const GIT_WITH_WINDOWS_TLS: Setting[] = [["http.schannelUseSSLCAInfo", "true"]];

interface Access {
  proxyUrl: string;
  proxiesLoopback: boolean;
  isConfined: boolean;
  secrets: JobSecret[];
  trust: TrustFiles | undefined;
  npmrcFile: string | undefined;
  /** The script that every Node runs first. */
  preload: string;
}

export function jobEnvironment(access: Access, others: Environment): Environment {
  const { proxyUrl, proxiesLoopback, isConfined, secrets, trust, npmrcFile, preload } = access;
  const bindings = bindingsOf(secrets);
  const github = bindings.find(({ host }) => host === "api.github.com");
  return {
    ...each(PROXY_VARIABLES, proxyUrl),
    ...each(BYPASS_VARIABLES, proxiesLoopback ? "" : "localhost,127.0.0.1,::1,0.0.0.0"),
    NODE_USE_ENV_PROXY: "1",
    NODE_OPTIONS: `--require ${JSON.stringify(preload)} ${others.NODE_OPTIONS ?? ""}`.trim(),
    ...(isConfined && javaVariables(access, others)),
    ...(trust && { ...each(CA_VARIABLES, trust.all), NODE_EXTRA_CA_CERTS: trust.extra }),
    ...(trust?.curlHome && { CURL_HOME: trust.curlHome }),
    ...gitVariables([...gitProxy(proxyUrl), ...(trust?.curlHome ? GIT_WITH_WINDOWS_TLS : []), ...gitSecrets(bindings)]),
    ...(github && { GH_TOKEN: github.placeholder }),
    // Git Bash would take a value that starts with "/" for a path, and give Windows' programs another.
    ...(process.platform === "win32" && { MSYS2_ENV_CONV_EXCL: secrets.map(({ name }) => `${name}=`).join(";") }),
    ...(npmrcFile && { npm_config_globalconfig: npmrcFile }),
    ...Object.fromEntries(
      secrets.map(({ name, value, placeholder, rule }) => [name, rule.exposed ? value : placeholder]),
    ),
  };
}

type Binding = HostRule & { name: string; placeholder: string };

const each = (names: string, value: string) => Object.fromEntries(names.split(" ").map((name) => [name, value]));
const isExact = ({ host }: Binding) => !host.includes("*");
const httpsHost = (binding: Binding) => formatTarget(binding, 443);

/**
 * The JVM reads none of the usual variables. It prints JAVA_TOOL_OPTIONS at every start, so the password has a variable
 * of its own, which Farhand's settings for Maven and Gradle refer to.
 */
function javaVariables({ proxyUrl, proxiesLoopback, secrets, trust }: Access, others: Environment): Environment {
  const { hostname, port, username, password } = new URL(proxyUrl);
  const forBothSchemes = (name: string, value: string) => each(`http.${name} https.${name}`, value);
  // On macOS the proxy always wants the password, and the Maven and Gradle wrappers can get it nowhere else for their
  // downloads.
  const showsPassword = process.platform === "darwin" && secrets.length === 0;
  const needsPassword = process.platform === "darwin" || secrets.length > 0;
  const options = javaOptions({
    ...forBothSchemes("proxyHost", hostname),
    ...forBothSchemes("proxyPort", port),
    ...(proxiesLoopback && { "http.nonProxyHosts": "" }),
    ...(trust && { "javax.net.ssl.trustStore": trust.java }),
    ...(needsPassword && forBothSchemes("proxyUser", username)),
    ...(showsPassword && {
      ...forBothSchemes("proxyPassword", password),
      "jdk.http.auth.tunneling.disabledSchemes": "",
    }),
  });
  return { JAVA_TOOL_OPTIONS: `${options} ${others.JAVA_TOOL_OPTIONS ?? ""}`.trim(), JOB_PROXY_KEY: password };
}

/** Where two secrets share a host, tools use the first. */
function bindingsOf(secrets: JobSecret[]): Binding[] {
  return secrets.flatMap(({ name, rule, placeholder }) =>
    rule.exposed ? [] : rule.hosts.map((host) => ({ ...host, name, placeholder })),
  );
}

/**
 * npm's settings for the secrets' hosts. They go in a file, because shells drop variables with such names. Other jobs
 * can read the file, so it only refers to the job's variables. If a host has several lines, npm uses the last.
 */
export function npmrcFor(secrets: JobSecret[]): string {
  const lines = bindingsOf(secrets)
    .filter(isExact)
    .map((binding) => `//${httpsHost(binding)}/:_authToken=\${${binding.name}}\n`);
  return lines.reverse().join("");
}

function gitVariables(settings: Setting[]): Environment {
  const numbered = settings.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${index}`, key],
    [`GIT_CONFIG_VALUE_${index}`, value],
  ]);
  return { GIT_CONFIG_COUNT: String(settings.length), ...Object.fromEntries(numbered) };
}

function gitProxy(proxyUrl: string): Setting[] {
  return [
    ["http.proxy", proxyUrl],
    ["http.proxyAuthMethod", "basic"],
    // Otherwise the owner's credential helper would save each job's proxy password.
    [`credential.${new URL(proxyUrl).origin}.helper`, ""],
  ];
}

function gitSecrets(bindings: Binding[]): Setting[] {
  if (bindings.length === 0) return [];
  return [
    // An empty helper disables the owner's helpers for that host, which would answer first or save the placeholder.
    ...bindings.map((binding): Setting => [`credential.https://${httpsHost(binding)}.helper`, ""]),
    ["credential.helper", credentialHelper(bindings)],
    ...bindings.filter(isExact).flatMap(sshRewrites),
  ];
}

/** One helper for all hosts, because git's own matching can't say "any port". It keeps a user name from the URL. */
function credentialHelper(bindings: Binding[]): string {
  const cases = bindings.map((binding) => {
    const name = formatTarget({ host: binding.host }).replace(/[^*]+/g, "'$&'");
    const ports = binding.port === undefined ? ["", ":*"] : binding.port === 443 ? ["", ":443"] : [`:${binding.port}`];
    return `${ports.map((port) => name + port).join("|")}) p=${binding.placeholder};;`;
  });
  return [
    '!f() { test "$1" = get || return 0; u=x-access-token; h=;',
    "while IFS== read -r k v; do case $k in host) h=$v;; username) u=$v;; esac; done;",
    `case $h in ${cases.join(" ")} *) return 0;; esac;`,
    `printf 'username=%s\\npassword=%s\\n' "$u" "$p"; }; f`,
  ].join(" ");
}

function sshRewrites(binding: Binding): Setting[] {
  const host = formatTarget({ host: binding.host });
  const urls = SSH_PORTS.flatMap((port) =>
    ["ssh://git@", "ssh://", "git+ssh://git@"].map((start) => `${start}${host}${port}/`),
  );
  return [`git@${host}:`, `git@${host}:/`, ...urls].map((prefix) => [
    `url.https://${httpsHost(binding)}/.insteadOf`,
    prefix,
  ]);
}
