/**
 * The hosts that work on this machine is likely to need. Files are only read, because running git or a package manager
 * in a repository can run that repository's code. Nothing but a host and port is taken from an address.
 */

import { readdirSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { formatHostRule, type HostRule, readHostRule } from "../policy/host-rule.ts";
import { textOf } from "../policy/small-file.ts";
import { findProgram } from "../processes/programs.ts";
import { registryVariables } from "../processes/registry-variables.ts";

const MAX_FOLDERS_OF_A_WORKSPACE = 500;
const MAX_OFFERED = 48;

export interface LikelyHost {
  rule: HostRule;
  /** Where it was found, for the owner. */
  source: string;
}

const PIP = /^\s*(?:extra[-_])?index[-_]url\s*[=:](.*(?:\n[ \t]+\S.*)*)/gm;
const INDEX = /^\s*(?:url|index|registry|(?:extra-)?index-url)\s*=(.*)/gm;
const GRADLE = /^(?!\s*(?:\/[/*]|\*)).*?(?:url|maven)[\s=(]*(?:uri\()?(["'].*)/gim;
/** Each file under the home folder, and the part of it that holds registries' addresses. */
const SETTINGS_FILES: [string, RegExp][] = [
  [".npmrc", /^\s*(?:@[\w.-]+:)?registry\s*=(.*)/gm],
  [".yarnrc", /^\s*"?(?:@[\w.-]+:)?registry"?\s(.*)/gm],
  [".yarnrc.yml", /^\s*npmRegistryServer:(.*)/gm],
  [".config/pip/pip.conf", PIP],
  [".pip/pip.conf", PIP],
  ["Library/Application Support/pip/pip.conf", PIP],
  ["AppData/Roaming/pip/pip.ini", PIP],
  [".config/uv/uv.toml", INDEX],
  [".cargo/config.toml", INDEX],
  [".config/go/env", /^GOPROXY=(.*)/gm],
  ["Library/Application Support/go/env", /^GOPROXY=(.*)/gm],
  [".condarc", /^\s*(?:-|channel_alias:)\s(.*)/gm],
  [".gemrc", /^\s*-\s(.*)/gm],
  [".gradle/init.gradle", GRADLE],
  [".gradle/init.gradle.kts", GRADLE],
  [".m2/settings.xml", /<url>([^<]*)<\/url>/g],
];
/** Where each toolchain downloads from unless it is told otherwise, by the programs that show it is installed. */
const DEFAULT_REGISTRIES: [programs: string[], hosts: string[]][] = [
  [["npm", "pnpm", "corepack"], ["registry.npmjs.org"]],
  [["yarn"], ["registry.yarnpkg.com", "repo.yarnpkg.com"]],
  [
    ["pip", "pip3", "uv"],
    ["pypi.org", "files.pythonhosted.org"],
  ],
  [["cargo"], ["index.crates.io", "static.crates.io"]],
  [["go"], ["proxy.golang.org", "sum.golang.org"]],
  // A project may bring its own Maven or Gradle, as mvnw or gradlew.
  [["mvn", "gradle", "javac"], ["repo.maven.apache.org"]],
  [
    ["gradle", "javac"],
    ["plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org"],
  ],
];

export function likelyHosts(workspaces: string[], home = homedir(), env = process.env): LikelyHost[] {
  const found = [
    ...SETTINGS_FILES.flatMap(([file, part]) =>
      [...textOf(join(home, file)).matchAll(part)].flatMap(([, value]) => hostsIn(value, `~/${file}`)),
    ),
    ...Object.entries(registryVariables(env)).flatMap(([name, value]) => hostsIn(value, `the variable ${name}`)),
    ...DEFAULT_REGISTRIES.flatMap(([programs, hosts]) => {
      const program = programs.find((name) => findProgram(name, env.PATH ?? ""));
      return program ? hosts.map((host) => ({ rule: { host }, source: `a default registry for ${program}` })) : [];
    }),
    ...workspaces.flatMap((workspace) => [workspace, ...childrenOf(workspace)]).flatMap(remotesOf),
  ];
  const distinct = new Map<string, LikelyHost>();
  for (const host of found) if (!distinct.has(formatHostRule(host.rule))) distinct.set(formatHostRule(host.rule), host);
  return [...distinct.values()].slice(0, MAX_OFFERED);
}

function remotesOf(folder: string): LikelyHost[] {
  // In a linked worktree, .git is a file that leads to the main repository.
  const gitFolder = resolve(folder, /^gitdir: (.*)/.exec(textOf(join(folder, ".git")))?.[1] ?? ".git");
  const config = textOf(resolve(gitFolder, textOf(join(gitFolder, "commondir")).trim(), "config"));
  return config
    .split(/^[ \t]*\[/m)
    .filter((section) => /^remote\b/i.test(section))
    .flatMap((section) => [...section.matchAll(/^[ \t]*(?:push)?url[ \t]*=(.*)/gim)])
    .flatMap(([, address = ""]) => {
      const ssh = address.trim().replace(/^"?((?:[\w.-]+@)?[\w.-]+):(?!\/\/)[^@]*$/, "ssh://$1");
      return hostsIn(ssh, `a git remote of ${folder}`);
    });
}

function hostsIn(value: string | undefined, source: string): LikelyHost[] {
  return (value ?? "").split(/\s|[,|](?=\w+:\/\/)/).flatMap((word) => {
    const [, scheme, rest = ""] = /(https?|ssh|git):\/\/(.*)/.exec(word) ?? [];
    // An "@" after a "/" that doesn't start a package's scope may end a password that holds the "/".
    if (/\/.*@/.test(rest.replace(/\/@[\w-]+(?=[/"']|$)/g, ""))) return [];
    const [authority = ""] = rest.replace(/^[^/]*@/, "").split(/[/"',|]/);
    const rule = readHostRule(authority);
    if (!rule || rule.host.startsWith("*") || !/[.:]|^localhost$/.test(rule.host)) return [];
    // Ignore an SSH remote's port, because jobs reach that host over HTTPS.
    return { rule: scheme?.startsWith("http") ? rule : { host: rule.host }, source };
  });
}

function childrenOf(folder: string): string[] {
  try {
    const folders = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory());
    return folders.slice(0, MAX_FOLDERS_OF_A_WORKSPACE).map(({ name }) => join(folder, name));
  } catch {
    // A workspace that can't be listed has nothing to offer.
    return [];
  }
}
