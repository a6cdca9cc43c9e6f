/** The settings that make a job's ssh use the proxy and the restricted agent, and make its git sign or not. */
import { readLoginName, type SshKeys, type SshLogin } from "../../policy/ssh-rules.ts";

/** Puts a text where the job can read it, and gives the path. */
export type Share = (content: string) => string;

/**
 * Joins ssh to the proxy, and prints the proxy's refusal. It needs only bash: macOS has no socat, and its nc can't send a
 * password.
 */
const CONNECT_SCRIPT = String.raw`exec 3<>"/dev/tcp/127.0.0.1/$FARHAND_PROXY_PORT" || exit
case $1 in *:*) set -- "[$1]" "$2" ;; esac
printf 'CONNECT %s:%s HTTP/1.1\r\nHost: %s:%s\r\nProxy-Authorization: Basic %s\r\n\r\n' "$1" "$2" "$1" "$2" "$FARHAND_PROXY_LOGIN" >&3
read -r _ status _ <&3
while read -r header <&3 && [ "$header" != $'\r' ]; do :; done
[ "$status" = 200 ] || { cat <&3 >&2; exit 1; }
exec 4<&0
cat <&4 >&3 2>/dev/null &
exec cat <&3
`;

/**
 * Turns signing off. A sandbox can't reach the owner's signing programs and keys, so every commit would fail otherwise.
 */
export const UNSIGNED = `[commit]
gpgSign = false
[tag]
gpgSign = false
forceSignAnnotated = false
[push]
gpgSign = false
`;

const shellWord = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;
const quoted = (path: string) => `"${path.replace(/["\\]/g, "\\$&")}"`;
const withoutTokens = (text: string) => text.replaceAll("%", "%%");

export function signingConfig({ keys }: SshKeys, share: Share): string {
  return `[commit]
gpgSign = true
[user]
signingKey = ${quoted(share(`${keys[0]}\n`))}
[gpg]
format = ssh
[gpg "ssh"]
program = ssh-keygen
allowedSignersFile = ${quoted(share(`* ${keys[0]}\n`))}
`;
}

/** `proxyUrl` has the job's password. */
export function loginVariables(sshConfigFile: string, proxyUrl: string): Record<string, string> {
  const { port, username, password } = new URL(proxyUrl);
  return {
    GIT_SSH_COMMAND: `ssh -F ${shellWord(sshConfigFile)}`,
    FARHAND_PROXY_PORT: port,
    FARHAND_PROXY_LOGIN: btoa(`${username}:${password}`),
  };
}

/**
 * Only hosts with a login get a ProxyCommand. Otherwise the owner would be asked to approve a connection that can't
 * succeed.
 */
export function sshConfig(logins: Record<string, SshLogin>, share: Share): string {
  const named = Object.entries(logins).flatMap(([text, login]) => {
    const name = readLoginName(text);
    return name ? { name, login } : [];
  });
  const proxy = `ProxyCommand /bin/bash ${withoutTokens(shellWord(share(CONNECT_SCRIPT)))} %h %p`;
  const path = (content: string) => withoutTokens(quoted(share(content)));
  // A remote that gives its own port or user overrides these. For the rest, ssh takes the first value that it finds.
  const defaults = named.flatMap(({ name, login }) => [
    `Host ${name.alias}`,
    `HostName ${login.host}`,
    `User ${name.user}`,
    ...(name.port === undefined ? [`Port ${login.port}`] : []),
    proxy,
  ]);
  const keys = named.flatMap(({ name, login }) => [
    `Match originalhost ${name.alias} user ${name.user}`,
    ...login.keys.map((key) => `IdentityFile ${path(`${key}\n`)}`),
  ]);
  const knownHosts = named.flatMap(({ login: { host, port, hostKeys } }) =>
    hostKeys.map((line) => `${line.replace(/^(@\S+ )?/, `$1${port === 22 ? host : `[${host}]:${port}`} `)}\n`),
  );
  return [
    ...["BatchMode yes", "IdentitiesOnly yes", "StrictHostKeyChecking yes", "CheckHostIP no", "UpdateHostKeys no"],
    ...["GlobalKnownHostsFile /dev/null", `UserKnownHostsFile ${path(knownHosts.join(""))}`],
    ...defaults,
    ...keys,
    "",
  ].join("\n");
}

/**
 * Variables that add a file of git settings to `env`. They outrank a repository's own settings. They apply only to
 * repositories in `folders`, so a test suite's temporary ones are left alone.
 */
export function includeIn(folders: string[], file: string, env: Record<string, string>): Record<string, string> {
  const before = Number(env.GIT_CONFIG_COUNT ?? 0);
  const numbered = folders.flatMap((folder, index) => [
    [
      `GIT_CONFIG_KEY_${before + index}`,
      `includeIf.gitdir:${folder.replace(/[\\*?[]/g, "\\$&").replaceAll("\n", "?")}/.path`,
    ],
    [`GIT_CONFIG_VALUE_${before + index}`, file],
  ]);
  return { GIT_CONFIG_COUNT: String(before + folders.length), ...Object.fromEntries(numbered) };
}
