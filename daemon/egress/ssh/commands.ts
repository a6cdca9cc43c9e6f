/** The `farhand-daemon ssh` commands, which are the only way to let jobs use one of the owner's keys. */
import { resolve } from "node:path";
import { printListing } from "../../../common/command-line.ts";
import { Problem } from "../../../common/problem.ts";
import { makeStateFolder, statePaths } from "../../jobs/state-folder.ts";
import { formatHostRule, parseHostRule } from "../../policy/host-rule.ts";
import { expandHome, parsePolicy, readPolicy } from "../../policy/policy.ts";
import { draftPolicy } from "../../policy/policy-text.ts";
import { formatLoginName, readLoginName, type SshKeys } from "../../policy/ssh-rules.ts";
import {
  gitSetting,
  keyNamed,
  keysInAgent,
  keysOffered,
  knownHostKeys,
  type OwnersKey,
  readSshSettings,
} from "./owner-setup.ts";
import { blobOf, fingerprintOf } from "./wire.ts";

interface KeyOptions {
  key?: string;
  agent?: string;
}

const fingerprint = (key: string) => fingerprintOf(blobOf(key));
const policyNow = () => readPolicy(statePaths().policy) ?? parsePolicy({ workspaces: [] }, "");
const agentFrom = ({ agent }: KeyOptions, usual: string) => (agent ? resolve(expandHome(agent)) : usual);

function save(change: Parameters<typeof draftPolicy>[1]): void {
  const paths = statePaths();
  makeStateFolder(paths);
  draftPolicy(paths.policy, change).save();
}

function requireSandboxableSystem(): void {
  if (process.platform !== "win32") return;
  throw new Problem(
    "Jobs on Windows have no sandbox, so they use your own ssh and keys.",
    "To restrict them, run the daemon in WSL 2.",
  );
}

/** Takes [USER@]HOST[:PORT], or a git remote's address. */
function parseDestination(text: string) {
  const address =
    /^(?:git\+)?ssh:\/\/([^/]+)/.exec(text)?.[1] ??
    /^((?:\[[^\]]*\]|[^:/[])+(?::\d+$)?)(?::(?!\/\/)|$)/.exec(text)?.[1] ??
    "";
  const hasUser = address.includes("@");
  const name = readLoginName(hasUser ? address : `git@${address}`);
  if (name) return { ...name, user: hasUser ? name.user : undefined };
  throw new Problem(
    `"${text}" is not an SSH address.`,
    "Give it as a remote does, such as git@github.com, or git@example.com:2222 with a port.",
  );
}

export async function allowLogin(destination: string, options: KeyOptions): Promise<void> {
  requireSandboxableSystem();
  const given = parseDestination(destination);
  const user = given.user ?? (await readSshSettings(given.alias, undefined, given.port)).user;
  if (!user)
    throw new Problem(`Which user should jobs log in as at ${given.alias}?`, `Name one, such as git@${destination}.`);
  const name = formatLoginName({ ...given, user });
  const settings = await readSshSettings(given.alias, user, given.port);
  const { port } = settings;
  const { host } = parseHostRule(settings.host);
  const knownAs = settings.hostKeyAlias || (port === 22 ? settings.host : `[${settings.host}]:${port}`);
  const hostKeys = await knownHostKeys(knownAs, settings.knownHostsFiles);
  if (hostKeys.every((line) => line.startsWith("@revoked"))) {
    throw new Problem(
      `Your known_hosts has no key for ${knownAs}.`,
      `Connect once with \`ssh -T ${given.port ? `-p ${given.port} ` : ""}${user}@${given.alias}\`, check the fingerprint, and try again.`,
    );
  }
  const agent = agentFrom(options, settings.agent);
  const inAgent = await keysInAgent(agent);
  const keys = options.key
    ? [await requireKey(options.key, inAgent)]
    : await keysOffered(settings.identityFiles, inAgent, settings.identitiesOnly);
  if (keys.length === 0)
    throw new Problem(`Your ssh has no key for ${name}.`, "Name one with --key, or its agent with --agent.");
  save({ setSshLogins: { [name]: { host, port, hostKeys, ...ruleFor(keys, agent) } } });
  console.log(`Your jobs may log in as ${name} (${formatHostRule({ host, port })}) with:\n${describe(keys)}`);
  if (settings.usesProxy)
    console.log("They connect directly or through HTTPS_PROXY, and not by your ProxyJump or ProxyCommand.");
}

export async function allowSigning(options: KeyOptions & { off?: boolean }): Promise<void> {
  if (options.off) {
    save({ signing: null });
    return console.log("Commits that jobs make are unsigned.");
  }
  requireSandboxableSystem();
  const name = options.key ?? ((await gitSetting("gpg.format")) === "ssh" ? await gitSetting("user.signingKey") : "");
  if (!name) {
    throw new Problem(
      "Your git has no SSH signing key, and jobs can't sign with GPG or X.509.",
      "Name an SSH key with --key, and register it as a signing key with your git host. Your own commits stay as they are.",
    );
  }
  // A password manager's agent is set for every host in ssh's settings, so asking about any host finds it.
  const usual = [(await readSshSettings("any.invalid", undefined, undefined)).agent, process.env.SSH_AUTH_SOCK ?? ""];
  const found = await Promise.all(
    usual
      .map((socket) => agentFrom(options, socket))
      .map(async (agent) => ({ agent, key: await requireKey(name, await keysInAgent(agent)) })),
  );
  const { agent, key } = found.reduce((first, other) => (first.key.isInAgent ? first : other));
  save({ signing: ruleFor([key], agent) });
  console.log(`Your jobs sign their commits with:\n${describe([key])}`);
}

async function requireKey(name: string, inAgent: string[]): Promise<OwnersKey> {
  const key = await keyNamed(name, inAgent);
  if (key) return key;
  throw new Problem(
    `There is no SSH key at ${name}.`,
    "Give a key's file. One that has a passphrase needs its .pub file beside it.",
  );
}

function ruleFor(keys: OwnersKey[], agent: string): SshKeys {
  if (!keys.some(({ isReady }) => isReady)) {
    throw new Problem(
      `No key can be used now:\n${describe(keys)}`,
      "Unlock one with `ssh-add`, or name its agent with --agent, and try again. Farhand never asks for a passphrase.",
    );
  }
  return {
    keys: [...new Set(keys.map(({ publicKey }) => publicKey))],
    keyFiles: [...new Set(keys.flatMap(({ file }) => file ?? []))],
    agent,
  };
}

function describe(keys: OwnersKey[]): string {
  const state = ({ isReady, isInAgent }: OwnersKey) =>
    isInAgent ? "in your agent" : !isReady && "locked until your agent holds it";
  return keys
    .map((key) => `  ${fingerprint(key.publicKey)} (${[key.file, state(key)].filter(Boolean).join(", ")})`)
    .join("\n");
}

export async function useAgent(socket: string | undefined): Promise<void> {
  const agent = agentFrom({ agent: socket }, process.env.SSH_AUTH_SOCK ?? "");
  const inAgent = await keysInAgent(agent);
  const isHeld = ({ keys }: SshKeys) => keys.some((key) => inAgent.includes(key));
  const policy = policyNow();
  const logins = Object.entries(policy.sshLogins).filter(([, login]) => isHeld(login));
  const signing = policy.signing && isHeld(policy.signing) ? { ...policy.signing, agent } : undefined;
  const uses = [...logins.map(([name]) => name), ...(signing ? ["signing"] : [])];
  if (uses.length === 0) {
    throw new Problem(
      agent ? `The agent at ${agent} holds none of the keys that jobs may use.` : "This terminal has no SSH_AUTH_SOCK.",
      "Start an agent and add a key with `ssh-add`. `farhand-daemon ssh list` shows the keys.",
    );
  }
  save({ setSshLogins: Object.fromEntries(logins.map(([name, login]) => [name, { ...login, agent }])), signing });
  console.log(`The agent at ${agent} now serves ${uses.join(", ")}.`);
}

export function removeLogin(destination: string): void {
  const given = parseDestination(destination);
  const names = Object.keys(policyNow().sshLogins).filter((text) => {
    const { user, alias, port } = readLoginName(text) ?? {};
    return alias === given.alias && (given.user ?? user) === user && (given.port ?? port) === port;
  });
  if (names.length === 0)
    throw new Problem(`${destination} wasn't allowed.`, "`farhand-daemon ssh list` shows the logins that are.");
  save({ removeSshLogins: names });
  console.log(`Jobs can no longer log in as ${names.join(" or ")}.`);
}

export function listUses({ json }: { json?: boolean }): void {
  const { sshLogins, signing } = policyNow();
  const item = (name: string, host: string | null, { keys, keyFiles, agent }: SshKeys) => ({
    name,
    host,
    keys: keys.map(fingerprint),
    keyFiles,
    agent: agent || null,
  });
  const logins = Object.entries(sshLogins).map(([name, login]) => item(name, formatHostRule(login), login));
  printListing([...logins, ...(signing ? [item("signing", null, signing)] : [])], {
    json,
    empty: "Jobs may use none of your SSH keys. See `farhand-daemon ssh allow --help`.",
    columns: {
      USE: ({ name }) => name,
      HOST: ({ host }) => host ?? "",
      KEYS: ({ keys }) => keys.join(", "),
      FROM: ({ keyFiles, agent }) => [...keyFiles, ...(agent ? [agent] : [])].join(", "),
    },
  });
}
