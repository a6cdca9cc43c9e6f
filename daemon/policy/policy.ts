import { METHODS } from "node:http";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { dirname, isAbsolute, resolve } from "node:path";
import * as z from "zod/mini";
import { MCP_NAME_PATTERN, MCP_NAME_RULE, SECRET_NAME_PATTERN, SECRET_NAME_RULE } from "../../common/limits.ts";
import { nearestName } from "../../common/nearest-name.ts";
import { Problem } from "../../common/problem.ts";
import { readTomlFile } from "../../common/toml-file.ts";
import { isLoopback, isPublicAddress } from "../net/address.ts";
import { ALWAYS_HIDDEN } from "./credential-files.ts";
import { patternsOf } from "./hidden-entries.ts";
import { type HostRule, parseHostRule, readHostRule } from "./host-rule.ts";
import {
  HOST_KEY_MARKER,
  keyFilesOf,
  PUBLIC_KEY,
  patternsForKeyFiles,
  readLoginName,
  SSH_LOGIN_RULE,
  type SshKeys,
  type SshLogin,
} from "./ssh-rules.ts";

const APPROVERS = ["machine", "brain"] as const;
const PREVIEWS = ["off", "sandboxed", "all"] as const;
const SECRET_STORES = ["keychain", "file"] as const;
export const DEFAULT_MAX_JOBS = 16;
export const DEFAULT_TIMEOUT_SECONDS = 24 * 60 * 60;
export const DEFAULT_APPROVAL_TIMEOUT_SECONDS = 24 * 60 * 60;
const MOST_JOBS = 256;
const MOST_MEGABYTES = 2 ** 30;
/** The highest process limit that Linux accepts. */
const MOST_PROCESSES = 2 ** 22;
const MOST_WORKSPACES = 100;
const MOST_HOSTS = 1000;
const MOST_PATTERNS = 200;
const MOST_TABLES = 100;
const LONGEST_MCP_COMMAND = 1000;
const MOST_HOSTS_OF_A_SECRET = 32;
const MOST_SSH_KEYS = 32;
/** Node's timers can't wait longer than 24 days. */
const LONGEST_TIMEOUT_SECONDS = 21 * 24 * 60 * 60;

/** Where a secret may go. Its value is never in the policy. */
export interface SecretRule {
  hosts: HostRule[];
  store: (typeof SECRET_STORES)[number];
  /** In upper case. Empty means any. */
  methods: string[];
  /** Empty means any. */
  paths: string[];
  /** Each job that names it needs approval. */
  approval: boolean;
  /** Whether jobs with an outsider's trust may use it: always, never, or with an approval for each job. */
  outsiders: boolean | "ask";
  /** The job gets the value itself. */
  exposed: boolean;
}

/** A limit that is left out is derived from the machine's size. */
export type LimitSettings = Partial<
  Record<"memoryMb" | "totalMemoryMb" | "processes" | "totalProcesses" | "freeDiskMb", number | undefined>
>;

export interface Policy {
  /** Absolute paths. The first is the default. */
  workspaces: string[];
  profile: string;
  /** The built-in patterns, then the owner's, then those for SSH keys. */
  hidden: string[];
  /** The owner listed these hosts, so an exact name or address here may be loopback or private. */
  hosts: HostRule[];
  /** Hosts that may be reached only at public addresses. */
  publicHosts: HostRule[];
  approvals: (typeof APPROVERS)[number];
  brainApprovesUnconfined: boolean;
  allowUnconfined: boolean;
  approvalTimeoutSeconds: number;
  maxJobs: number;
  timeoutSeconds: number;
  limits: LimitSettings;
  keepAwake: boolean;
  /** Which commands' ports the brain may connect to. Left out, it follows the settings for unconfined jobs. */
  previews: (typeof PREVIEWS)[number] | undefined;
  /** Has no prototype, so any name that a job gives can be looked up in it. */
  secrets: Record<string, SecretRule>;
  mcpServers: { name: string; command: string; secrets: string[] }[];
  /** Keyed by USER@HOST[:PORT], as git remotes name them. */
  sshLogins: Record<string, SshLogin>;
  /** Its first key signs the commits of jobs. */
  signing: SshKeys | undefined;
}

function wholeNumber(most: number) {
  const rule = `must be a whole number from 1 to ${most}`;
  return z.optional(z.int(rule).check(z.gte(1, rule), z.lte(most, rule)));
}

function listOf(what: string, most: number, fits: (entry: string) => boolean) {
  const rule = `must be a list of ${what}`;
  const entry = z.string(rule).check(z.refine(fits, { error: ({ input }) => `${rule}, but holds "${input}"` }));
  return z.optional(z.array(entry, rule).check(z.maxLength(most, `can hold at most ${most} entries`)));
}

const flag = z.optional(z.boolean("must be true or false, without quotes"));
const hostList = (most: number) =>
  listOf('hosts, such as ["github.com", "localhost:5432"]', most, (entry) => readHostRule(entry) !== undefined);

function mayBePublic(entry: string): boolean {
  const host = readHostRule(entry)?.host;
  return host !== undefined && !isLoopback(host) && (!isIP(host) || isPublicAddress(host, []));
}

const workspace = z.string("must hold paths in quotes").check(
  z.refine((path) => isAbsolute(expandHome(path)), 'must hold absolute paths, or ones that start with "~/"'),
  z.refine((path) => !isRoot(resolve(expandHome(path))), "can't hold the root folder"),
);

const PROFILE_RULE = 'must be a profile\'s name, such as "workspace"';
const fileSchema = z.object({
  workspaces: z
    .array(workspace, 'must be a list of folders, such as ["~/code"]')
    .check(z.maxLength(MOST_WORKSPACES, `can hold at most ${MOST_WORKSPACES} folders`)),
  profile: z.optional(z.string(PROFILE_RULE).check(z.regex(/^[\w-]{1,64}$/, PROFILE_RULE))),
  hidden: listOf('names, such as [".env", "*.key"]', MOST_PATTERNS, (entry) => /^!?[^!\0][^\0]{0,255}$/.test(entry)),
  hosts: hostList(MOST_HOSTS),
  public_hosts: listOf('public hosts, such as ["github.com"] (others go in "hosts")', MOST_HOSTS, mayBePublic),
  approvals: z.optional(z.enum(APPROVERS, 'must be "machine" or "brain"')),
  brain_approves_unconfined: flag,
  allow_unconfined: flag,
  approval_timeout_seconds: wholeNumber(LONGEST_TIMEOUT_SECONDS),
  max_jobs: wholeNumber(MOST_JOBS),
  timeout_seconds: wholeNumber(LONGEST_TIMEOUT_SECONDS),
  max_memory_mb: wholeNumber(MOST_MEGABYTES),
  max_total_memory_mb: wholeNumber(MOST_MEGABYTES),
  max_processes: wholeNumber(MOST_PROCESSES),
  max_total_processes: wholeNumber(MOST_PROCESSES),
  min_free_disk_mb: wholeNumber(MOST_MEGABYTES),
  keep_awake: flag,
  previews: z.optional(z.enum(PREVIEWS, 'must be "off", "sandboxed" or "all"')),
  secrets: z.optional(z.unknown()),
  mcp: z.optional(z.unknown()),
  ssh: z.optional(z.unknown()),
  signing: z.optional(z.custom<Record<string, unknown>>(isTable, "must be a table")),
});

const isFullPath = (path: string) => isAbsolute(expandHome(path));
const AGENT_RULE = "must be the absolute path of a socket";
const sshKeysSchema = z.object({
  keys: listOf('public keys, such as ["ssh-ed25519 AAAA..."]', MOST_SSH_KEYS, (entry) => PUBLIC_KEY.test(entry)),
  key_files: listOf("absolute paths", MOST_SSH_KEYS, isFullPath),
  agent: z.optional(z.string(AGENT_RULE).check(z.refine((path) => path === "" || isFullPath(path), AGENT_RULE))),
});

const SSH_HOST_RULE = 'must be one host, such as "github.com:22"';
const sshLoginSchema = z.extend(sshKeysSchema, {
  host: z.string(SSH_HOST_RULE).check(z.refine((host) => !host.includes("*") && readHostRule(host), SSH_HOST_RULE)),
  host_keys: listOf("public keys", MOST_SSH_KEYS, (entry) => PUBLIC_KEY.test(entry.replace(HOST_KEY_MARKER, ""))),
});

const COMMAND_RULE = `must be a shell line of up to ${LONGEST_MCP_COMMAND} characters`;
const mcpSchema = z.object({
  command: z.string(COMMAND_RULE).check(z.minLength(1, COMMAND_RULE), z.maxLength(LONGEST_MCP_COMMAND, COMMAND_RULE)),
  secrets: listOf("secrets' names", 8, (entry) => SECRET_NAME_PATTERN.test(entry)),
});

const NAMED_TABLES = {
  secrets: {
    noun: "secret",
    pattern: SECRET_NAME_PATTERN,
    rule: SECRET_NAME_RULE,
    remedy: "Store a secret with `farhand-daemon secret set NAME --host HOST`. Its value never goes in this file.",
  },
  mcp: { noun: "server", pattern: MCP_NAME_PATTERN, rule: MCP_NAME_RULE, remedy: "Start each with [mcp.NAME]." },
  ssh: {
    noun: "login",
    pattern: { test: (name: string) => readLoginName(name) !== undefined },
    rule: `${SSH_LOGIN_RULE}, in quotes`,
    remedy: "Add one with `farhand-daemon ssh allow USER@HOST`.",
  },
};

const secretSchema = z.object({
  hosts: hostList(MOST_HOSTS_OF_A_SECRET),
  store: z.optional(z.enum(SECRET_STORES, 'must be "keychain" or "file"')),
  methods: listOf('HTTP methods, such as ["GET"]', MOST_PATTERNS, (entry) => METHODS.includes(entry.toUpperCase())),
  paths: listOf('paths that start with "/" and have no query', MOST_PATTERNS, (entry) => /^\/[^?#]*$/.test(entry)),
  approval: flag,
  outsiders: z.optional(z.union([z.boolean(), z.literal("ask")], 'must be true, false or "ask"')),
  exposed: flag,
});

export const isRoot = (path: string) => dirname(path) === path;

export function expandHome(path: string): string {
  return /^~($|[/\\])/.test(path) ? homedir() + path.slice(1) : path;
}

/** The policy in the file, or undefined if there is no such file. */
export function readPolicy(path: string): Policy | undefined {
  const table = readTomlFile(path);
  return table && parsePolicy(table, path);
}

export function parsePolicy(table: Record<string, unknown>, path: string): Policy {
  const data = parseTable(fileSchema, table, path, "");
  const workspaces = data.workspaces.map((folder) => resolve(expandHome(folder)));
  const sshLogins = parseSshLogins(data.ssh ?? {}, path);
  const signing = data.signing && sshKeysOf(parseTable(sshKeysSchema, data.signing, path, "signing."));
  const keyPatterns = patternsForKeyFiles(keyFilesOf({ sshLogins, signing }), workspaces);
  return {
    workspaces,
    profile: data.profile ?? "workspace",
    hidden: [
      ...ALWAYS_HIDDEN,
      ...(data.hidden ?? []).flatMap((entry) => patternsOf(entry, workspaces, path)),
      ...keyPatterns,
    ],
    hosts: (data.hosts ?? []).map(parseHostRule),
    publicHosts: (data.public_hosts ?? []).map(parseHostRule),
    approvals: data.approvals ?? "machine",
    brainApprovesUnconfined: data.brain_approves_unconfined ?? false,
    allowUnconfined: data.allow_unconfined ?? false,
    approvalTimeoutSeconds: data.approval_timeout_seconds ?? DEFAULT_APPROVAL_TIMEOUT_SECONDS,
    maxJobs: data.max_jobs ?? DEFAULT_MAX_JOBS,
    timeoutSeconds: data.timeout_seconds ?? DEFAULT_TIMEOUT_SECONDS,
    limits: {
      memoryMb: data.max_memory_mb,
      totalMemoryMb: data.max_total_memory_mb,
      processes: data.max_processes,
      totalProcesses: data.max_total_processes,
      freeDiskMb: data.min_free_disk_mb,
    },
    keepAwake: data.keep_awake ?? false,
    previews: data.previews,
    secrets: parseSecrets(data.secrets ?? {}, path),
    mcpServers: namedTables("mcp", data.mcp ?? {}, path).map(([name, table]) => {
      const { command, secrets = [] } = parseTable(mcpSchema, table, path, `mcp.${name}.`);
      return { name, command, secrets };
    }),
    sshLogins,
    signing,
  };
}

function parseSshLogins(tables: unknown, path: string): Policy["sshLogins"] {
  const logins = namedTables("ssh", tables, path).map(([name, table]) => {
    const data = parseTable(sshLoginSchema, table, path, `ssh.${name}.`);
    const { host, port = 22 } = parseHostRule(data.host);
    return [name, { host, port, hostKeys: data.host_keys ?? [], ...sshKeysOf(data) }] as const;
  });
  return Object.fromEntries(logins);
}

function sshKeysOf({ keys = [], key_files = [], agent = "" }: z.infer<typeof sshKeysSchema>): SshKeys {
  return { keys, keyFiles: key_files.map(expandHome), agent: expandHome(agent) };
}

function namedTables(key: keyof typeof NAMED_TABLES, tables: unknown, path: string) {
  const { noun, pattern, rule, remedy } = NAMED_TABLES[key];
  if (!isTable(tables)) throw new Problem(`In ${path}, "${key}" must hold a table for each ${noun}.`, remedy);
  if (Object.keys(tables).length > MOST_TABLES) {
    throw new Problem(`${path} can hold at most ${MOST_TABLES} ${noun}s.`, "Remove some.");
  }
  return Object.entries(tables).map(([name, table]) => {
    if (!pattern.test(name)) throw new Problem(`In ${path}, "${name}" can't be a ${noun}'s name.`, `Use ${rule}.`);
    if (!isTable(table)) throw new Problem(`In ${path}, "${key}.${name}" must be a table.`, remedy);
    return [name, table] as const;
  });
}

function parseSecrets(tables: unknown, path: string): Policy["secrets"] {
  const secrets: Policy["secrets"] = Object.create(null);
  for (const [name, table] of namedTables("secrets", tables, path)) {
    const data = parseTable(secretSchema, table, path, `secrets.${name}.`);
    secrets[name] = {
      hosts: (data.hosts ?? []).map(parseHostRule),
      store: data.store ?? "keychain",
      methods: (data.methods ?? []).map((method) => method.toUpperCase()),
      paths: data.paths ?? [],
      approval: data.approval ?? false,
      outsiders: data.outsiders ?? "ask",
      exposed: data.exposed ?? false,
    };
  }
  return secrets;
}

function isTable(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

function parseTable<Schema extends z.ZodMiniObject>(
  schema: Schema,
  table: Record<string, unknown>,
  path: string,
  prefix: string,
): z.infer<Schema> {
  const known = Object.keys(schema.shape);
  const unknown = Object.keys(table).find((key) => !known.includes(key));
  if (unknown !== undefined) {
    throw new Problem(`${path} has an unknown setting "${prefix}${unknown}".`, remedyFor(unknown, known));
  }
  const result = schema.safeParse(table);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new Problem(`In ${path}, "${prefix}${String(issue?.path[0])}" ${issue?.message}.`, "Correct that setting.");
}

function remedyFor(unknown: string, known: string[]): string {
  if (Object.hasOwn(fileSchema.shape, unknown)) return "Move it above the first line in [brackets].";
  const meant = nearestName(unknown, known);
  return meant ? `Did you mean "${meant}"?` : `The settings are ${known.join(", ")}.`;
}
