import { homedir } from "node:os";
import { basename, delimiter, dirname, isAbsolute, join, relative, sep } from "node:path";
import { farhandHome } from "../../../common/home.ts";
import type { StatePaths } from "../../jobs/state-folder.ts";
import type { JobReach } from "../../policy/own-folder.ts";
import { expandHome, type Policy } from "../../policy/policy.ts";
import type { Profile } from "../../policy/profile.ts";
import { contains } from "../../policy/real-path.ts";
import type { Link } from "../../policy/trace.ts";
import { type Trace, trace } from "../../policy/trace.ts";
import { workspaceRoots } from "../../policy/workspace-roots.ts";
import { programPath } from "../../processes/programs.ts";
import { rememberHiddenLinks } from "./hidden-links.ts";
import { type HiddenTest, hiddenTest, hidesLink } from "./hidden-names.ts";
import { ownCode } from "./own-code.ts";
import { inspectRepository } from "./repository.ts";
import { privateEntries } from "./system-secrets.ts";
import { toolchainPaths } from "./toolchains.ts";
import type { View } from "./view.ts";
import { ViewBuilder } from "./view-builder.ts";
import { type Finding, WorkspaceScan } from "./workspace-scan.ts";

/** How soon a newly installed toolchain or a new key in /etc is noticed. Workspaces are looked at for every job. */
const SYSTEM_FRESH_MS = 30_000;
const MAX_REMEMBERED = 8;
const MAX_OWN_SCANS = 32;

type Rules = Pick<Policy, "workspaces" | "hidden">;

/** Works out what a job may see, from the policy, a profile and the disk as it is now. */
export class Surveyor {
  readonly #paths: StatePaths;
  readonly #userHome = trace(homedir()).real;
  readonly #ownCode = ownCode();
  readonly #programFolders = [
    ...programPath().split(delimiter).filter(Boolean),
    ...[dirname(process.execPath)].filter((folder) => basename(folder) === "bin"),
  ];
  readonly #scans = new Map<string, { isHidden: HiddenTest; scans: WorkspaceScan[] }>();
  readonly #ownScans = new Map<string, WorkspaceScan>();
  readonly #systems = new Map<string, { until: number; readable: Trace[]; secret: string[] }>();

  constructor(paths: StatePaths) {
    this.#paths = paths;
  }

  survey(policy: Rules, profile: Profile, { ownFolder, sparesWorkspaces }: JobReach = {}, afresh = false): View {
    if (afresh) this.#systems.clear();
    const view = new ViewBuilder();
    const extra = expand(profile.write);
    const roots = workspaceRoots(policy.workspaces, extra);
    const writable = [...roots, ...workspaceRoots(extra, policy.workspaces)].map(({ real }) => real);
    const isWritable = (path: string) => this.#isJobs(path, writable);
    const state = [this.#paths.home, farhandHome({ ...process.env, FARHAND_HOME: "" })];
    const closed = [...state, ...expand(profile.hide)].map((path) => view.trace(path).real);
    const { isHidden, scans } = this.#scansOf(writable, policy.hidden, closed);
    const findings = scans.flatMap((scan) => scan.run());
    const repositories = findings.filter(({ kind }) => kind === "git").map(({ path }) => inspectRepository(path));
    const shared = repositories.flatMap(({ shared }) => (shared && !isWritable(shared) ? shared : []));

    const grant = (found: Trace) =>
      sparesWorkspaces ? view.grant(found, "read", "spared") : view.grant(found, profile.workspaces, "workspace");
    for (const root of roots) grant(root);
    for (const path of writable) view.grant(view.trace(path), "write", "profile");
    for (const path of shared) grant(view.trace(path));
    const system = this.#system(profile, writable, isHidden);
    for (const found of system.readable) view.grant(found, "read", "system");

    for (const path of system.secret) view.hideFound(path, "secret");
    for (const { path, kind } of findings) if (kind !== "git" && kind !== "secret-link") view.hideFound(path, kind);
    for (const { target } of this.#hiddenLinks(findings, writable, isHidden)) view.hideFound(target, "secret");
    for (const path of repositories.flatMap(({ unlisted }) => unlisted)) view.hideFound(path, "unlisted");
    for (const path of expand(profile.hide)) view.hide(path, "profile");
    for (const path of state) view.hide(path, "state");
    if (ownFolder) repositories.push(...this.#open(ownFolder, view, profile, policy.hidden));

    for (const path of this.#ownCode) view.protect(path, "code");
    const runsOutside = [
      ...expand(profile.protect),
      ...this.#programFolders.map((folder) => `${folder}/`),
      ...repositories.flatMap(({ protect }) => protect),
    ];
    for (const path of runsOutside) view.protect(path, "runs-outside");
    return view.finish();
  }

  /** Opens a scope's own folder, inside the hidden state, under the rules of a workspace. Returns its repositories. */
  #open(root: string, view: ViewBuilder, { workspaces: access }: Profile, hidden: string[]) {
    const search = { root, isHidden: hiddenTest(hidden), userHome: this.#userHome, skipped: [] };
    const findings = remembered(this.#ownScans, [root, hidden], () => new WorkspaceScan(search), MAX_OWN_SCANS).run();
    const repositories = findings.filter(({ kind }) => kind === "git").map(({ path }) => inspectRepository(path));
    view.grant(view.trace(root), access, "workspace");
    for (const { path, kind } of findings) if (kind !== "git" && kind !== "secret-link") view.hideFound(path, kind);
    for (const path of repositories.flatMap(({ unlisted }) => unlisted)) view.hideFound(path, "unlisted");
    return repositories;
  }

  /** Whether jobs can write at a real path. In a workspace that covers the home folder, its dot folders are closed. */
  #isJobs(path: string, roots: string[]): boolean {
    const inDotFolder = path.startsWith(`${this.#userHome}${sep}.`) && dirname(path) !== this.#userHome;
    return roots.some((root) => contains(root, path) && !(inDotFolder && contains(root, this.#userHome)));
  }

  #scansOf(roots: string[], hidden: string[], skipped: string[]) {
    return remembered(this.#scans, [roots, hidden, skipped], () => {
      const isHidden = hiddenTest(hidden);
      const scans = roots.map((root) => new WorkspaceScan({ root, isHidden, userHome: this.#userHome, skipped }));
      return { isHidden, scans };
    });
  }

  #system(profile: Profile, writable: string[], isHidden: HiddenTest) {
    for (const [key, { until }] of this.#systems) if (performance.now() > until) this.#systems.delete(key);
    return remembered(this.#systems, [profile.read, writable], () => {
      const read = expand(profile.read);
      const real = read.map((path) => trace(path).real);
      const isWritable = (path: string) => this.#isJobs(path, writable);
      // A link in a workspace may be a job's work, and lead anywhere.
      const isFit = ({ real, stats, links }: Trace) =>
        stats && !contains(real, this.#userHome) && !links.some(({ path }) => isWritable(path));
      const { paths, files } = toolchainPaths(this.#programFolders, {
        userHome: this.#userHome,
        isSystem: (path) => real.some((folder) => contains(folder, path)),
        isWritable,
      });
      const settings = process.platform === "win32" ? [] : ["/etc", "/usr/local/etc"].map((path) => trace(path));
      return {
        until: performance.now() + SYSTEM_FRESH_MS,
        readable: [...read, ...paths].map((path) => trace(path)).filter(isFit),
        secret: [
          ...settings.flatMap(({ real, stats }) => (stats ? privateEntries(real) : [])),
          ...files.filter((file) => isHidden(basename(file), false)),
        ],
      };
    });
  }

  #hiddenLinks(findings: Finding[], roots: string[], isHidden: HiddenTest): Link[] {
    const found = findings.flatMap(({ path, kind }) => {
      const { real: target, stats } = kind === "secret-link" ? trace(path) : { real: path, stats: undefined };
      return stats && !contains(target, path) && roots.some((root) => contains(root, target)) ? { path, target } : [];
    });
    const stillHidden = (path: string) =>
      roots.some((root) => contains(root, path) && hidesLink(isHidden, relative(root, path)));
    return rememberHiddenLinks(join(this.#paths.folder, "hidden-links.json"), found, stillHidden);
  }
}

/** A path that starts with a variable which isn't set is left out. */
function expand(paths: string[]): string[] {
  return paths.flatMap((path) => {
    const [start, variable] = /^\$(\w+)/.exec(path) ?? [];
    if (!start || !variable) return expandHome(path);
    const value = process.env[variable];
    return value && isAbsolute(value) ? value + path.slice(start.length) : [];
  });
}

function remembered<Value>(
  known: Map<string, Value>,
  inputs: unknown,
  make: () => Value,
  most = MAX_REMEMBERED,
): Value {
  const key = JSON.stringify(inputs);
  if (!known.has(key) && known.size >= most) known.clear();
  const value = known.get(key) ?? make();
  known.set(key, value);
  return value;
}
