/** What the policy lets jobs do with the owner's SSH keys. It holds public keys and paths, never a private key. */
import { relative, sep } from "node:path";
import { formatHostRule, readHostRule } from "./host-rule.ts";
import { contains } from "./real-path.ts";
import { trace } from "./trace.ts";

/** The type and the base64 text, with no comment. */
export const PUBLIC_KEY = /^[\w@.-]{1,64} AAAA[A-Za-z\d+/]{20,16384}={0,2}$/;
export const HOST_KEY_MARKER = /^@(cert-authority|revoked) /;
export const SSH_LOGIN_RULE = "USER@HOST or USER@HOST:PORT";

/** Some of the owner's keys, and what can sign with them. */
export interface SshKeys {
  /** Public keys, in the order in which they are offered. */
  keys: string[];
  /** Absolute paths of private keys. */
  keyFiles: string[];
  /** The socket of the owner's agent, or "" for none. */
  agent: string;
}

export interface SshLogin extends SshKeys {
  /** The real host, after any alias is resolved. */
  host: string;
  port: number;
  /** As in known_hosts, without the names. */
  hostKeys: string[];
}

/** A login as git remotes write it. `alias` is a host's name or one from ~/.ssh/config. */
export interface LoginName {
  user: string;
  alias: string;
  port?: number | undefined;
}

/** Undefined if the text is not USER@HOST[:PORT]. The parts are safe to write into ssh's settings. */
export function readLoginName(text: string): LoginName | undefined {
  const [, user, bare, bracketed, digits] =
    /^(\w[\w.@+-]{0,127})@(?:(\w[\w.-]{0,252})|\[([\da-f:.]+)\])(?::(\d{1,5}))?$/i.exec(text) ?? [];
  const alias = bare ?? bracketed;
  if (!user || !alias || (digits && !readHostRule(`host:${digits}`))) return undefined;
  return { user, alias, port: digits ? Number(digits) : undefined };
}

export const formatLoginName = ({ user, alias, port }: LoginName) => `${user}@${formatHostRule({ host: alias, port })}`;

export const keyFilesOf = ({
  sshLogins,
  signing,
}: {
  sshLogins: Record<string, SshKeys>;
  signing: SshKeys | undefined;
}) => [...Object.values(sshLogins), ...(signing ? [signing] : [])].flatMap(({ keyFiles }) => keyFiles);

/** Patterns that hide those of the key files which lie in a workspace, whatever they are called. */
export function patternsForKeyFiles(keyFiles: string[], workspaces: string[]): string[] {
  const files = keyFiles.map((file) => trace(file).real);
  const roots = files.length > 0 ? workspaces.map((workspace) => trace(workspace).real) : [];
  const inside = roots.flatMap((root) =>
    files.filter((file) => contains(root, file)).map((file) => relative(root, file)),
  );
  return [...new Set(inside)].map((path) => `/${path.replaceAll(sep, "/").replace(/[\\*?[\]]| $/g, "\\$&")}`);
}
