/** Changes to policy.toml, made in its text so that the owner's comments and layout survive. */
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { parse } from "smol-toml";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { tryLock } from "../../common/lock.ts";
import { Problem } from "../../common/problem.ts";
import { formatHostRule, type HostRule, parseHostRule } from "./host-rule.ts";
import { expandHome, type Policy, parsePolicy, readPolicy, type SecretRule } from "./policy.ts";
import { POLICY_TEMPLATE } from "./policy-template.ts";
import type { SshKeys, SshLogin } from "./ssh-rules.ts";
import { TomlText } from "./toml-text.ts";

/** Each attempt waits a quarter of a second. */
const LOCK_ATTEMPTS = 20;

interface PolicyChange {
  addWorkspaces?: string[];
  /** Puts the added workspaces first. */
  asDefault?: boolean;
  approvals?: Policy["approvals"];
  allowUnconfined?: boolean;
  addHosts?: HostRule[];
  addPublicHosts?: HostRule[];
  /** Removes hosts from both lists. A rule with no port removes every entry for its host. */
  removeHosts?: HostRule[];
  setSecrets?: Record<string, SecretRule>;
  removeSecrets?: string[];
  setSshLogins?: Record<string, SshLogin>;
  removeSshLogins?: string[];
  setMcpServer?: Policy["mcpServers"][number];
  removeMcpServer?: string;
  /** Null turns signing off. */
  signing?: SshKeys | null;
}

/** Works out and checks the change, starting from the template if there is no file. Nothing is written until `save`. */
export function draftPolicy(path: string, change: PolicyChange): { policy: Policy; save(): void } {
  const save = () =>
    whileLocked(path, () => {
      // Apply the change again, because the file may have been edited since the draft.
      const { text } = rewrite(path, change);
      if (text !== undefined) writePrivateFile(existsSync(path) ? realpathSync(path) : path, text);
    });
  return { policy: rewrite(path, change).policy, save };
}

/** `text` is left out if the file needs no change. */
function rewrite(path: string, change: PolicyChange): { policy: Policy; text?: string } {
  const existing = readPolicy(path);
  const before = existing ?? parsePolicy(parse(POLICY_TEMPLATE), path);
  const policy = changed(before, change);
  if (existing && isDeepStrictEqual(policy, existing)) return { policy };
  const toml = new TomlText(existing ? readFileSync(path, "utf8").replace(/^\ufeff/, "") : POLICY_TEMPLATE);
  writeDifferences(toml, before, policy);
  const text = toml.toString();
  if (means(text, policy, path)) return { policy, text };
  throw new Problem(`Can't change ${path} without disturbing how it is written.`, "Make the change in an editor.");
}

function changed(before: Policy, change: PolicyChange): Policy {
  const { addWorkspaces: added = [], removeHosts = [] } = change;
  const isRemoved = ({ host, port }: HostRule) =>
    removeHosts.some((gone) => gone.host === host && (gone.port === undefined || gone.port === port));
  const hostsAfter = (listed: HostRule[], more: HostRule[] = []) =>
    [...new Set([...listed, ...more].map(formatHostRule))].map(parseHostRule).filter((rule) => !isRemoved(rule));
  const secrets: Policy["secrets"] = Object.assign(Object.create(null), before.secrets);
  for (const [name, rule] of Object.entries(change.setSecrets ?? {})) {
    secrets[name] = { ...rule, hosts: hostsAfter(rule.hosts), methods: rule.methods.map((each) => each.toUpperCase()) };
  }
  for (const name of change.removeSecrets ?? []) delete secrets[name];
  const sshLogins = { ...before.sshLogins, ...change.setSshLogins };
  for (const name of change.removeSshLogins ?? []) delete sshLogins[name];
  const { setMcpServer: server, removeMcpServer } = change;
  const mcpServers = new Map([...before.mcpServers, ...(server ? [server] : [])].map((one) => [one.name, one]));
  if (removeMcpServer) mcpServers.delete(removeMcpServer);
  return {
    ...before,
    mcpServers: [...mcpServers.values()],
    workspaces: [...new Set(change.asDefault ? [...added, ...before.workspaces] : [...before.workspaces, ...added])],
    approvals: change.approvals ?? before.approvals,
    allowUnconfined: change.allowUnconfined ?? before.allowUnconfined,
    hosts: hostsAfter(before.hosts, change.addHosts),
    publicHosts: hostsAfter(before.publicHosts, change.addPublicHosts),
    secrets,
    sshLogins,
    signing: change.signing === null ? undefined : (change.signing ?? before.signing),
  };
}

function writeDifferences(toml: TomlText, before: Policy, after: Policy): void {
  const differs = (field: keyof Policy) => !isDeepStrictEqual(before[field], after[field]);
  if (differs("workspaces")) toml.set("", "workspaces", after.workspaces, (folder) => resolve(expandHome(folder)));
  if (differs("approvals")) toml.set("", "approvals", after.approvals);
  if (differs("allowUnconfined")) toml.set("", "allow_unconfined", after.allowUnconfined);
  if (differs("hosts")) writeHosts(toml, "", "hosts", after.hosts);
  if (differs("publicHosts")) writeHosts(toml, "", "public_hosts", after.publicHosts);
  for (const name of Object.keys(before.secrets)) if (!after.secrets[name]) toml.removeTable(`secrets.${name}`);
  for (const [name, rule] of Object.entries(after.secrets)) writeSecret(toml, name, before.secrets[name], rule);
  for (const name of new Set([before, after].flatMap(({ sshLogins }) => Object.keys(sshLogins))))
    writeSshTable(toml, ["ssh", name], before.sshLogins[name], after.sshLogins[name]);
  writeSshTable(toml, ["signing"], before.signing, after.signing);
  for (const { name } of before.mcpServers)
    if (!after.mcpServers.some((server) => server.name === name)) toml.removeTable(`mcp.${name}`);
  for (const { name, command, secrets } of after.mcpServers.filter((server) => !before.mcpServers.includes(server))) {
    toml.openTable(["mcp", name]);
    toml.set(`mcp.${name}`, "command", command);
    toml.set(`mcp.${name}`, "secrets", secrets);
  }
}

function writeSshTable(toml: TomlText, names: string[], before?: SshKeys, after?: SshKeys | SshLogin): void {
  if (isDeepStrictEqual(before, after)) return;
  const table = names.join(".");
  if (!after) return void toml.removeTable(table);
  toml.openTable(names);
  if ("host" in after) {
    toml.set(table, "host", formatHostRule(after));
    toml.set(table, "host_keys", after.hostKeys);
  }
  toml.set(table, "keys", after.keys);
  toml.set(table, "key_files", after.keyFiles, expandHome);
  toml.set(table, "agent", after.agent);
}

function writeSecret(toml: TomlText, name: string, before: SecretRule | undefined, after: SecretRule): void {
  const table = `secrets.${name}`;
  const unwritten = { methods: [], paths: [], approval: false, outsiders: "ask" as const, exposed: false };
  const old: Partial<SecretRule> = before ?? unwritten;
  if (!isDeepStrictEqual(old.hosts, after.hosts)) writeHosts(toml, table, "hosts", after.hosts);
  for (const key of ["store", "methods", "paths", "approval", "outsiders", "exposed"] as const) {
    if (!isDeepStrictEqual(old[key], after[key])) toml.set(table, key, after[key]);
  }
}

function writeHosts(toml: TomlText, table: string, key: string, hosts: HostRule[]): void {
  toml.set(table, key, hosts.map(formatHostRule), (entry) => formatHostRule(parseHostRule(entry)));
}

function means(text: string, policy: Policy, path: string): boolean {
  // This rejects a file saved in UTF-16, which has a NUL beside each letter.
  if (!text.includes("workspaces")) return false;
  try {
    // `hidden` isn't compared, because its patterns depend on the workspaces.
    return isDeepStrictEqual({ ...parsePolicy(parse(text), path), hidden: policy.hidden }, policy);
  } catch (error) {
    if (error instanceof Problem) throw error;
    // The edit broke the syntax, as it does to a secret written as an inline table.
    return false;
  }
}

/** Keeps two commands that change the file at once from undoing each other. */
function whileLocked(path: string, work: () => void): void {
  for (let attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
    const lock = tryLock(join(dirname(path), ".policy.lock"));
    if (!lock.held) continue;
    try {
      work();
      return;
    } finally {
      lock.release();
    }
  }
  throw new Problem(`Another command is changing ${path}.`, "Try again once it has finished.");
}
