/**
 * Finds the keys and settings that the owner's own ssh and git would use. They are read once, when the owner grants
 * access, and then saved in the policy.
 */
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { Problem } from "../../../common/problem.ts";
import { expandHome } from "../../policy/policy.ts";
import { textOf } from "../../policy/small-file.ts";
import { PUBLIC_KEY } from "../../policy/ssh-rules.ts";
import { runOpenSsh } from "./openssh.ts";

export interface OwnersKey {
  publicKey: string;
  /** The private key's file, if it has one. */
  file?: string | undefined;
  /** Whether it can sign now: its file has no passphrase, or the agent holds it. */
  isReady: boolean;
  isInAgent: boolean;
}

/** Extracts the key from a line, without its comment or any host names. */
function publicKeyIn(line = ""): string | undefined {
  const key = /(?:^|\s)(\S+ AAAA\S+)/.exec(line)?.[1];
  return key && PUBLIC_KEY.test(key) ? key : undefined;
}

/** The settings that `ssh -G` gives for a destination. It connects to nothing. */
export async function readSshSettings(alias: string, user: string | undefined, port: number | undefined) {
  // ssh takes the home folder from the account, and Farhand from HOME.
  const account = userInfo();
  const ownConfig = join(homedir(), ".ssh", "config");
  const config = account.homedir === homedir() ? [] : ["-F", existsSync(ownConfig) ? ownConfig : "none"];
  const given = [...(user ? ["-l", user] : []), ...(port ? ["-p", String(port)] : [])];
  const { succeeded, lines, complaint } = await runOpenSsh("ssh", ["-G", "-T", ...config, ...given, "--", alias]);
  if (!succeeded) throw new Problem(`ssh can't read your settings: ${complaint}`, "Correct them, and try again.");
  const all = (name: string) =>
    lines.flatMap((line) => (line.startsWith(`${name} `) ? line.slice(name.length + 1) : []));
  const one = (name: string) => all(name)[0] ?? "";
  const tokens: Record<string, string> = {
    "%": "%",
    d: homedir(),
    h: one("hostname"),
    n: alias,
    p: one("port"),
    r: one("user"),
    u: account.username,
  };
  const pathOf = (text: string) =>
    resolve(
      expandHome(text.replace(`${account.homedir}/.ssh/`, "~/.ssh/"))
        .replace(/%(.)/g, (token, letter) => tokens[letter] ?? token)
        .replace(/\$\{(\w+)\}/g, (variable, name) => process.env[name] ?? variable),
    );
  const agent = one("identityagent") || "SSH_AUTH_SOCK";
  const variable = /^(?:\$(?=\w+$)|(?=SSH_AUTH_SOCK$))(\w+)$/.exec(agent)?.[1];
  return {
    host: one("hostname"),
    port: Number(one("port")),
    /** Undefined if it is the local user's name, which ssh also reports when its settings name no user. */
    user: one("user") === account.username ? undefined : one("user"),
    hostKeyAlias: one("hostkeyalias"),
    // The list isn't quoted, and a path in it may hold spaces.
    knownHostsFiles: [one("userknownhostsfile"), one("globalknownhostsfile")]
      .flatMap((list) => list.split(/ (?=[/~])/))
      .map(pathOf),
    identityFiles: all("identityfile").map(pathOf),
    identitiesOnly: one("identitiesonly") === "yes",
    agent: agent === "none" ? "" : variable ? (process.env[variable] ?? "") : pathOf(agent),
    usesProxy: Boolean(one("proxyjump") || one("proxycommand")),
  };
}

/** `name` is as known_hosts has it. ssh-keygen finds hashed entries and patterns too. */
export async function knownHostKeys(name: string, files: string[]): Promise<string[]> {
  const found = await Promise.all(
    files.filter(existsSync).map((file) => runOpenSsh("ssh-keygen", ["-F", name, "-f", file])),
  );
  const keys = found
    .flatMap(({ lines }) => lines)
    .flatMap((line) => {
      const key = publicKeyIn(line.replace(/\s+/g, " "));
      return key ? `${/^@\S+(?=\s)/.exec(line.trim())?.[0] ?? ""} ${key}`.trim() : [];
    });
  return [...new Set(keys)];
}

export async function keysInAgent(socket: string): Promise<string[]> {
  const { lines } = await runOpenSsh("ssh-add", ["-L"], { SSH_AUTH_SOCK: socket });
  return lines.flatMap((line) => publicKeyIn(line) ?? []);
}

/** `path` is a private key, or a public one whose private half is beside it or in the agent. */
async function keyAt(path: string, inAgent: string[]): Promise<OwnersKey | undefined> {
  const firstLine = (file: string) => textOf(file).split("\n")[0];
  const written = publicKeyIn(firstLine(path));
  const file = written ? (path.endsWith(".pub") ? path.slice(0, -".pub".length) : undefined) : path;
  const hasFile = file !== undefined && existsSync(file);
  const unlocked = hasFile
    ? publicKeyIn((await runOpenSsh("ssh-keygen", ["-y", "-P", "", "-f", file])).lines[0])
    : undefined;
  const publicKey = written ?? unlocked ?? publicKeyIn(firstLine(`${path}.pub`));
  if (!publicKey) return undefined;
  const isInAgent = inAgent.includes(publicKey);
  return { publicKey, file: hasFile ? file : undefined, isInAgent, isReady: isInAgent || unlocked === publicKey };
}

/** Takes what git's `user.signingKey` takes: a path, or a public key with or without "key::". */
export async function keyNamed(name: string, inAgent: string[]): Promise<OwnersKey | undefined> {
  const publicKey = publicKeyIn(name.replace(/^key::/, ""));
  if (!publicKey) return keyAt(resolve(expandHome(name)), inAgent);
  const isInAgent = inAgent.includes(publicKey);
  return { publicKey, isInAgent, isReady: isInAgent };
}

/** In the order in which ssh offers them: the named keys that the agent holds, its other keys, and the other files. */
export async function keysOffered(files: string[], inAgent: string[], identitiesOnly: boolean): Promise<OwnersKey[]> {
  const named = (await Promise.all(files.map((file) => keyAt(file, inAgent)))).flatMap((key) => key ?? []);
  const others = inAgent.filter((publicKey) => !identitiesOnly && !named.some((key) => key.publicKey === publicKey));
  return [
    ...named.filter(({ isInAgent }) => isInAgent),
    ...others.map((publicKey) => ({ publicKey, isInAgent: true, isReady: true })),
    ...named.filter(({ isInAgent }) => !isInAgent),
  ];
}

/** A git setting as it applies in the current folder, or "". */
export async function gitSetting(name: string): Promise<string> {
  const asking = promisify(execFile)("git", ["config", "--get", name]);
  return asking.then(
    ({ stdout }) => stdout.trim(),
    () => "",
  );
}
