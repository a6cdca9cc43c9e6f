import { accessSync, constants, type Dirent, lstatSync, readdirSync, type Stats } from "node:fs";
import { basename, dirname, sep } from "node:path";
import { codeOf, Problem } from "../../../common/problem.ts";
import { type HiddenTest, hidesLink } from "../../policy/hidden-names.ts";
import { contains } from "../../policy/real-path.ts";

const MAX_FOLDERS = 200_000;
const MAX_DEPTH = 64;
const MAX_SCAN_MS = 20_000;
/** The coarsest clock of a common file system. A folder listed sooner after a change may change again unmarked. */
const CLOCK_TICK_MS = 2000;
/** Other people's published code: vast, and full of sample keys that it needs. */
const UNSEARCHED = new Set(["node_modules", "site-packages", "__pycache__"]);
/** How the state of another daemon or brain is recognised. */
const STATE_MARKS = new Map([
  ["daemon", ["identity.json", "keepers"]],
  ["brain", ["token", "lock"]],
]);

export interface Finding {
  path: string;
  kind: "secret" | "secret-link" | "private" | "unlisted" | "state" | "git";
}

interface Folder {
  path: string;
  /** Its change time, which no job can set back. Nothing if that can't vouch for the listing. */
  listedAt?: number;
  inode?: number;
  findings: Finding[];
  children: Folder[];
}

interface Search {
  root: string;
  isHidden: HiddenTest;
  /** The owner's home folder, whose dot files are all private. */
  userHome: string;
  /** Folders that are hidden as a whole anyway. */
  skipped: string[];
  /** If given, only these folders are searched, and those on the way to them. */
  only?: string[] | undefined;
  maxFolders?: number;
}

/** Finds what must be hidden or protected in a workspace. Each run checks every folder, and lists only changed ones. */
export class WorkspaceScan {
  readonly #search: Search;
  readonly #top: Folder;

  constructor(search: Search) {
    this.#search = search;
    this.#top = { path: search.root, findings: [], children: [] };
  }

  run(): Finding[] {
    const { root, maxFolders = MAX_FOLDERS } = this.#search;
    const deadline = performance.now() + MAX_SCAN_MS;
    const findings: Finding[] = [];
    let folders = 0;
    const visit = (folder: Folder, depth: number) => {
      if (++folders > maxFolders || performance.now() > deadline) {
        throw new Problem(
          `The workspace ${root} can't be searched for hidden files within ${maxFolders} folders and ` +
            `${MAX_SCAN_MS / 1000} s, so no job may run.`,
          "The machine's owner can name narrower workspaces in policy.toml, or list big folders there as hidden.",
        );
      }
      if (depth > MAX_DEPTH || !this.#refresh(folder)) findings.push({ path: folder.path, kind: "unlisted" });
      for (const finding of folder.findings) findings.push(finding);
      for (const child of folder.children) visit(child, depth + 1);
    };
    visit(this.#top, 0);
    return findings;
  }

  /** False if the folder is there but closed, as a job may have made it to keep a file from being found. */
  #refresh(folder: Folder): boolean {
    const empty = () => Object.assign(folder, { listedAt: undefined, findings: [], children: [] });
    try {
      const stats = lstatSync(folder.path);
      if (stats.ctimeMs === folder.listedAt && stats.ino === folder.inode) return true;
      const earlier = new Map(folder.children.map((child) => [child.path, child]));
      empty();
      if (!stats.isDirectory()) return true;
      if (isClosedToRoot(stats)) return false;
      accessSync(folder.path, constants.R_OK | constants.X_OK);
      const settled = Date.now() - stats.ctimeMs > CLOCK_TICK_MS;
      this.#sort(folder, readdirSync(folder.path, { withFileTypes: true }), earlier);
      Object.assign(folder, { listedAt: settled ? stats.ctimeMs : undefined, inode: stats.ino });
      return true;
    } catch (error) {
      empty();
      return codeOf(error) === "ENOENT";
    }
  }

  #sort(folder: Folder, entries: Dirent[], earlier: Map<string, Folder>): void {
    const { root, skipped, only } = this.#search;
    const has = (name: string) => entries.some((entry) => entry.name === name);
    if (folder.path !== root && STATE_MARKS.get(basename(folder.path))?.every(has)) {
      const home = dirname(folder.path);
      folder.findings.push({ path: home === root ? folder.path : home, kind: "state" });
      return;
    }
    const isBareRepository = folder.path.endsWith(".git") && has("config");
    if (isBareRepository) folder.findings.push({ path: folder.path, kind: "git" });
    for (const entry of entries) {
      const path = folder.path + sep + entry.name;
      if (only && !only.some((part) => contains(part, path) || contains(path, part))) continue;
      const kind = this.#kindOf(entry, folder.path);
      if (kind) folder.findings.push({ path, kind });
      else if (entry.isDirectory() && !UNSEARCHED.has(entry.name) && !skipped.includes(path)) {
        folder.children.push(earlier.get(path) ?? { path, findings: [], children: [] });
      }
    }
  }

  #kindOf(entry: Dirent, parent: string): Finding["kind"] | undefined {
    const { root, isHidden, userHome } = this.#search;
    const relativePath = parent === root ? entry.name : parent.slice(root.length + 1) + sep + entry.name;
    if (entry.isSymbolicLink() && hidesLink(isHidden, relativePath)) return "secret-link";
    if (isHidden(relativePath, entry.isDirectory())) return "secret";
    // Behind a socket may be an agent or a container engine, and a read-only mount wouldn't stop a connection.
    if (entry.isSocket() || (parent === userHome && entry.name.startsWith("."))) return "private";
    return entry.name === ".git" ? "git" : undefined;
  }
}

/** Root can list anyone's folder, but a sandbox has none of root's powers, so nothing in there could be mounted. */
function isClosedToRoot({ uid, mode }: Stats): boolean {
  return process.getuid?.() === 0 && uid !== 0 && (mode & constants.S_IXOTH) === 0;
}
