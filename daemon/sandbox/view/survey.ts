import type { Stats } from "node:fs";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, relative, sep } from "node:path";
import type { StatePaths } from "../../jobs/state-folder.ts";
import { stateFolders } from "../../jobs/work-folders.ts";
import { cloneRecordOf } from "../../policy/clone-record.ts";
import { type HiddenTest, hiddenTest, hidesLink } from "../../policy/hidden-names.ts";
import type { JobReach } from "../../policy/own-folder.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Profile } from "../../policy/profile.ts";
import { contains } from "../../policy/real-path.ts";
import type { Link } from "../../policy/trace.ts";
import { type Trace, trace } from "../../policy/trace.ts";
import { workspaceRoots } from "../../policy/workspace-roots.ts";
import {
  autorunIn,
  guardMissingHooks,
  protectAutorun,
  showHuskyCopies,
  stampsOf,
  unsearchedIn,
} from "./autorun-view.ts";
import { grantParts, hideWorkspaces, workspacePartsOf } from "./clone-view.ts";
import { byContent, hiddenBeside, sourcesOf } from "./credential-sources.ts";
import { fitView } from "./fit-view.ts";
import type { Finding } from "./folder-listing.ts";
import { GitAutorun } from "./git-autorun.ts";
import { rememberHiddenLinks } from "./hidden-links.ts";
import { inPlaceAccess } from "./in-place-view.ts";
import { LargeFolders } from "./large-folders.ts";
import { ownCode } from "./own-code.ts";
import { newInPackages } from "./package-autorun.ts";
import { gitFolderOf, inspectRepository } from "./repository.ts";
import { SavedListings } from "./saved-listings.ts";
import { expand, programFolders, type SystemSurvey, surveySystem } from "./system-survey.ts";
import { ancestorsOf, type View } from "./view.ts";
import { ViewBuilder } from "./view-builder.ts";
import { WorkspaceScan } from "./workspace-scan.ts";

/** How soon a newly installed toolchain or a new key in /etc is noticed. Workspaces are looked at for every job. */
const SYSTEM_FRESH_MS = 30_000;
const MAX_REMEMBERED = 8;
const MAX_PART_SCANS = 32;
/** Repositories outside the workspaces, which linked worktrees need. Each is a mount that bubblewrap must make itself. */
const MAX_SHARED = 400;
/** Seatbelt refuses a profile whose paths for one kind of rule compile to more than 64 KiB. */
const MAX_SEATBELT_COVERS = 800;

export interface SurveyRequest {
  policy: Pick<Policy, "workspaces" | "hidden">;
  profile: Profile;
  reach: JobReach;
  /** The real path where a command starts, or the one file that a file job wants. With `freezes`, the folders around guards become read-only. */
  subject: { start: string; freezes?: boolean } | { file: string; access: "read" | "write" };
  /** Look at the system's folders again too. */
  afresh?: boolean;
  /** The job is the folder program. It may write autorun files, because it brings only what a review has shown. */
  isOwnProgram?: boolean;
  /** The owner's SSH keys. One may lie outside the workspaces in a folder that jobs can read, such as one on the PATH. */
  keyFiles?: string[];
  /** The start time of a command that has started. If set, package folders are searched for new autorun files too. */
  since?: number;
}

/** Works out what a job may see, from the policy, a profile and the disk as it is now. It runs on a thread of its own. */
export class Survey {
  readonly #paths: Pick<StatePaths, "home" | "folder">;
  readonly #userHome = trace(homedir()).real;
  readonly #programFolders = programFolders();
  readonly #scans = new Map<string, WorkspaceScan[]>();
  readonly #partScans = new Map<string, WorkspaceScan[]>();
  readonly #git = new GitAutorun();
  readonly #systems = new Map<string, SystemSurvey & { until: number }>();

  constructor(paths: Pick<StatePaths, "home" | "folder">) {
    this.#paths = paths;
  }

  /** The stamps of the autorun files as they are now, for the request that a view was made from. */
  autorunFor({ policy, profile, subject, since }: SurveyRequest): Map<string, string> {
    const seen = new Map<string, Stats | undefined>();
    const look = (path: string) => trace(path, seen);
    const { writable, closed } = this.#placesOf(policy, profile);
    const favoured = "start" in subject ? favouredBy(subject.start) : [];
    const scans = this.#scansOf(writable, policy.hidden, closed, undefined);
    const results = scans.map((scan) => scan.run([...favoured, ...writable], this.#largeFolders()));
    const findings = results.flatMap((result) => result.findings);
    const autorun = autorunIn([...findings, ...results.flatMap(unsearchedIn)], this.#git, look, favoured);
    const inPackages = since ? newInPackages({ scans, findings, git: this.#git, favoured }, since) : [];
    return stampsOf([...inPackages, ...autorun], look);
  }

  viewFor({ policy, profile, reach, subject, afresh, isOwnProgram, keyFiles = [], since }: SurveyRequest): View {
    if (afresh) this.#systems.clear();
    const view = new ViewBuilder();
    const look = (path: string) => view.trace(path);
    const { roots, extraRoots, writable, state, closed } = this.#placesOf(policy, profile);
    const isWritable = (path: string) => this.#isJobs(path, writable);
    const isHidden = hiddenTest(policy.hidden);
    const system = this.#system(profile, writable, isHidden);
    const readable = system.readable.filter(({ real }) => !(reach.isOutsiders && isWritable(real)));
    const alsoWritable = reach.isOutsiders ? [] : extraRoots;
    const parts = reach.workspaces === "none" ? workspacePartsOf(reach, roots) : undefined;
    const inOriginal = (path: string) => reach.clone && contains(reach.clone.original, path);
    const only = parts && [
      ...parts.readable.map(({ real }) => real),
      ...readable.map(({ real }) => real).filter((path) => isWritable(path) && !inOriginal(path)),
      ...parts.overlaid,
      ...alsoWritable,
    ];
    const favoured = parts ? [] : favouredBy("start" in subject ? subject.start : dirname(subject.file));
    const scans = this.#scansOf(writable, policy.hidden, closed, only);
    const large = this.#largeFolders();
    const results = scans.map((scan) => scan.run(only ?? [...favoured, ...writable], large));
    const found = results.flatMap(({ findings }) => findings).flatMap(byContent);
    const findings = "file" in subject ? findingsForFile(subject, scans, found, parts !== undefined) : found;
    const inspected = new Set<string>();
    const repositories = findings.flatMap(({ path, kind }) =>
      kind === "git" ? inspectRepository(path, inspected, look) : [],
    );
    const shared = [...new Set(repositories.flatMap(({ shared }) => (shared && !isWritable(shared) ? shared : [])))]
      .sort((a, b) => Number(favoured.includes(b)) - Number(favoured.includes(a)))
      .slice(0, MAX_SHARED);

    const grant = (found: Trace) =>
      reach.workspaces ? view.grant(found, "read", "spared") : view.grant(found, profile.workspaces, "workspace");
    if (parts)
      grantParts(view, parts, roots, [
        ...closed,
        ...findings.flatMap(({ path, kind }) => (["autorun", "git-like", "package-link"].includes(kind) ? [] : path)),
      ]);
    else for (const root of roots) grant(root);
    for (const path of parts ? alsoWritable : writable) view.grant(view.trace(path), "write", "profile");
    for (const path of parts ? [] : shared) grant(view.trace(path));
    for (const found of readable) view.grant(found, "read", "system");

    if (parts) hideWorkspaces(view, parts, roots);
    for (const path of system.secret) view.hideFound(path, "secret");
    for (const { path, kind } of findings)
      if (kind === "secret" || kind === "private" || kind === "unlisted" || kind === "state")
        view.hideFound(path, kind);
    const targets = this.#hiddenLinks(findings, writable, isHidden).map(({ target }) => target);
    for (const target of targets) view.hideFound(target, "secret");
    for (const path of repositories.flatMap(({ unlisted }) => unlisted)) view.hideFound(path, "unlisted");
    for (const path of expand(profile.hide)) view.hide(path, "profile");
    for (const path of keyFiles) view.hide(path, "secret");
    for (const path of state) view.hide(path, "state");
    const { ownFolder, clone } = reach;
    if (ownFolder && !clone) view.grant(view.trace(ownFolder), profile.workspaces, "workspace");

    for (const path of ownCode()) view.protect(path, "code");
    const runsOutside = [
      ...expand(profile.protect),
      ...this.#programFolders.map((folder) => `${folder}/`),
      ...repositories.flatMap(({ protect }) => protect).filter((path) => !(isOwnProgram && isAmongFiles(view, path))),
    ];
    for (const path of runsOutside) view.protect(path, "runs-outside");
    const isReading = "file" in subject && subject.access === "read";
    const canPlant = !parts && !isReading && profile.workspaces === "write";
    const autorun = canPlant
      ? autorunIn([...findings, ...results.flatMap(unsearchedIn)], this.#git, look, favoured)
      : [];
    const missing = isOwnProgram ? [] : protectAutorun(view, autorun);
    guardMissingHooks(view, autorun);
    if (reach.boundedBy) view.narrowWrites(inPlaceAccess(reach.boundedBy, findings));
    if (clone) view.showClone(clone, profile.workspaces, parts?.overlaid ?? []);
    const search = { isHidden, userHome: this.#userHome, skipped: closed };
    const beside =
      clone && !reach.isOutsiders ? hiddenBeside(clone.original, parts?.overlaid ?? [], search, writable) : [];
    // A checkout that has moved may be anywhere in the workspaces.
    const isMoved = clone && !reach.isOutsiders && !existsSync(clone.original);
    const anywhere = (isMoved ? this.#scansOf(writable, policy.hidden, closed, undefined) : [])
      .flatMap((scan) => scan.run(writable, large).findings.flatMap(byContent))
      .filter(({ kind }) => kind === "secret");
    const linked = (reach.isOutsiders ? [] : targets).map((path): Finding => ({ path, kind: "secret" }));
    const record = ownFolder && (clone || isOwnProgram) ? cloneRecordOf(this.#paths.folder, ownFolder) : undefined;
    const inPackages = canPlant && since ? newInPackages({ scans, findings, git: this.#git, favoured }, since) : [];
    const notes = {
      sources: sourcesOf([...found, ...linked, ...beside, ...anywhere], { view, git: this.#git, reach, record }),
      ...(canPlant && !isOwnProgram && { autorun: { stamps: stampsOf([...inPackages, ...autorun], look), missing } }),
    };
    if ("file" in subject) return { ...view.finish(), ...notes };
    if (subject.freezes) view.freezeGuardedFolders();
    if (process.platform === "linux") showHuskyCopies(view, autorun, join(this.#paths.folder, "husky-copies"));

    // The clone has taken the place of the rest of the owner's checkout.
    const isShown = (path: string) => !inOriginal(path) || parts?.overlaid.some((folder) => contains(folder, path));
    const tooLarge = results.flatMap((result) => result.tooLarge).filter(isShown);
    const [, top] = favoured;
    const checkout = top ? { top, gitFolder: look(gitFolderOf(join(top, ".git"))).real } : undefined;
    const maxCovers = process.platform === "darwin" ? MAX_SEATBELT_COVERS : undefined;
    const limits = { tooLarge, favoured, checkout, roots: parts ? [] : writable, maxCovers };
    return { ...fitView(view.finish(), limits), ...notes };
  }

  #placesOf(policy: SurveyRequest["policy"], profile: Profile) {
    const extra = expand(profile.write);
    const roots = workspaceRoots(policy.workspaces, extra);
    const extraRoots = workspaceRoots(extra, policy.workspaces).map(({ real }) => real);
    const state = stateFolders(this.#paths.home);
    const closed = [...state, ...expand(profile.hide)].map((path) => trace(path).real);
    return { roots, extraRoots, writable: [...roots.map(({ real }) => real), ...extraRoots], state, closed };
  }

  #largeFolders(): LargeFolders {
    return new LargeFolders(join(this.#paths.folder, "large-folders.json"));
  }

  /** Whether jobs can write at a real path. In a workspace that covers the home folder, its dot folders are closed. */
  #isJobs(path: string, roots: string[]): boolean {
    const inDotFolder = path.startsWith(`${this.#userHome}${sep}.`) && dirname(path) !== this.#userHome;
    return roots.some((root) => contains(root, path) && !(inDotFolder && contains(root, this.#userHome)));
  }

  /** Partial scans have their own cache, so that they never evict the scan of a whole workspace. */
  #scansOf(roots: string[], hidden: string[], skipped: string[], only: string[] | undefined) {
    const search = { userHome: this.#userHome, skipped, only };
    const isWanted = (root: string) => !only || only.some((part) => contains(root, part));
    const storeFor = (root: string) =>
      only ? undefined : new SavedListings(join(this.#paths.folder, "listings"), root, [search, hidden]);
    const scanOf = (root: string) =>
      new WorkspaceScan({ ...search, root, isHidden: hiddenTest(hidden), store: storeFor(root) });
    const make = () => roots.filter(isWanted).map(scanOf);
    const inputs = [roots, hidden, skipped, only];
    return only ? remembered(this.#partScans, inputs, make, MAX_PART_SCANS) : remembered(this.#scans, inputs, make);
  }

  #system(profile: Profile, writable: string[], isHidden: HiddenTest): SystemSurvey {
    for (const [key, { until }] of this.#systems) if (performance.now() > until) this.#systems.delete(key);
    const isWritable = (path: string) => this.#isJobs(path, writable);
    return remembered(this.#systems, [profile.read, writable], () => ({
      ...surveySystem(profile.read, { userHome: this.#userHome, isWritable, isHidden }),
      until: performance.now() + SYSTEM_FRESH_MS,
    }));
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

/** Whether a repository's hooks folder is a link to a folder among the checkout's own files. */
function isAmongFiles(view: ViewBuilder, path: string): boolean {
  const { real, links } = view.trace(path);
  return path.endsWith("/.git/hooks/") && links.length > 0 && !contains(dirname(path), real);
}

/** The folders that a job is sure to need: where it starts, the checkout around that, and where its commits go. */
function favouredBy(start: string): string[] {
  const checkout = [start, ...ancestorsOf(start)].find((folder) => existsSync(join(folder, ".git")));
  if (!checkout) return [start];
  const { shared } = inspectRepository(join(checkout, ".git"));
  return [start, checkout, ...(shared ? [shared] : [])];
}

/**
 * Returns the findings that matter to a file job. These are the ones along the path to its file, even in a folder that
 * is too large to search. From anywhere else, only a link or a repository can hide or protect the file. `keepAll` is
 * for a search of a few folders.
 */
function findingsForFile(
  { file, access }: { file: string; access: "read" | "write" },
  scans: WorkspaceScan[],
  found: Finding[],
  keepAll: boolean,
): Finding[] {
  const onTheWay = scans
    .flatMap((scan) => (contains(scan.root, file) ? scan.follow(file).findings : []))
    .flatMap(byContent);
  const matters = ({ kind }: Finding) =>
    keepAll || kind === "secret-link" || (access === "write" && ["git", "git-like", "autorun"].includes(kind));
  return [...onTheWay, ...found.filter(matters)];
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
