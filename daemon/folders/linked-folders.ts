/** Finds the other folders of the workspaces that a project points to, such as a dependency `file:../kit`. */
import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { contains, isFolder } from "../policy/real-path.ts";
import { textOf } from "../policy/small-file.ts";
import { trace } from "../policy/trace.ts";

const MAX_LINKED = 50;
const MAX_MANIFESTS = 5000;
const MANIFEST =
  /(^|\/)(package\.json|pnpm-workspace\.yaml|[tj]sconfig[\w.-]*\.json|go\.(mod|work)|Cargo\.toml|pyproject\.toml|requirements[\w.-]*\.txt|pom\.xml|(settings|build)\.gradle(\.kts)?|Gemfile|composer\.json|pubspec\.yaml|mix\.exs|\.gitmodules)$/;
/** The files in which an editable Python install records where its sources are. */
const EDITABLE_INSTALL = /\.(pth|egg-link)$|^__editable__.*\.py$/;
/** A path in quotes, alone on its line, or as a word. */
const PATH = /["'>](?:\w+:(?:\/\/)?)?((?:\.\.)?\/[^"'<\n]*)["'<]|^(\/.*?)\r?$|(?:^|[\s=:])((?:\.\.)?\/[^\s"',)]+)/gm;

export interface Project {
  top: string;
  /** All relative to the top: tracked and new files, links, and ignored files and folders. */
  files: string[];
  links: string[];
  ignored: string[];
  /** The addresses of its git remotes and submodules. */
  remotes: string[];
  /** The other checkouts of the same repository. A task must not mistake their code for its own. */
  otherWorktrees: string[];
}

export function linkedFolders(project: Project, workspaces: string[]): string[] {
  const { top, files, links, ignored, remotes, otherWorktrees } = project;
  const found = new Set<string>();

  function follow(path: string, mayBeInWorktree = false): void {
    const { real, stats, links: way } = trace(path);
    const workspace = workspaces.find((root) => contains(root, real));
    if (!stats || !workspace || found.size >= MAX_LINKED) return;
    // An environment may refer to the project through a link that is outside it.
    const isAlias = way.some((link) => !contains(top, link.path));
    if (isAlias && !contains(top, path)) found.add(path);
    if (contains(top, real) || contains(real, top)) return;
    const inWorktree = otherWorktrees.some((other) => contains(other, real) && !contains(other, top));
    if (inWorktree && !mayBeInWorktree) return void found.delete(path);
    const folder = inWorktree ? real : projectAround(real, workspace, top);
    if (found.has(folder)) return;
    found.add(folder);
    // What that project points to is needed too.
    for (const name of isFolder(real) ? namesIn(real).filter((name) => MANIFEST.test(name)) : [])
      followPathsIn(join(real, name));
  }

  function followPathsIn(file: string): void {
    for (const path of pathsIn(file)) follow(path);
    if (basename(file) === "pom.xml" && textOf(file).includes("<parent>")) follow(resolve(file, "../../pom.xml"));
  }

  for (const file of files.filter((file) => MANIFEST.test(file)).slice(0, MAX_MANIFESTS))
    followPathsIn(join(top, file));
  for (const file of ignored.flatMap((folder) => editableInstallsIn(join(top, folder)))) {
    followPathsIn(file);
    // The file may name the project through a link that this sandbox can't see. Listing such a path is safe, because
    // the keeper grants it only if it leads into a workspace.
    const unseen = pathsIn(file).filter(
      (path) => !existsSync(path) && !workspaces.some((root) => contains(root, path)),
    );
    for (const path of unseen) if (found.size < MAX_LINKED && path.includes(`/${basename(top)}`)) found.add(path);
  }
  // An ignored link may share another worktree's dependencies.
  for (const link of links) follow(join(top, link), ignored.includes(link));
  for (const link of ignored.flatMap((folder) => scopedPackagesIn(join(top, folder)))) follow(link);
  for (const address of remotes.filter((address) => /^(file:\/\/|\.{0,2}\/)/.test(address))) {
    follow(resolve(top, address.replace("file://", "")));
  }
  return [...found];
}

const pathsIn = (file: string) =>
  [...textOf(file).matchAll(PATH)].map(([, ...groups]) => resolve(dirname(file), groups.find(Boolean) ?? ""));

/** The repository that contains `path`, since a package may need the rest of it. If there is none, `path` itself. */
function projectAround(path: string, workspace: string, top: string): string {
  for (let folder = path; folder !== workspace && !contains(folder, top); folder = dirname(folder)) {
    if (existsSync(join(folder, ".git"))) return folder;
  }
  return path;
}

function editableInstallsIn(folder: string): string[] {
  if (!existsSync(join(folder, "pyvenv.cfg"))) return [];
  return namesIn(join(folder, "lib")).flatMap((python) => {
    const packages = join(folder, "lib", python, "site-packages");
    return namesIn(packages).flatMap((name) => (EDITABLE_INSTALL.test(name) ? join(packages, name) : []));
  });
}

function scopedPackagesIn(folder: string): string[] {
  const scopes = basename(folder) === "node_modules" ? namesIn(folder).filter((name) => name.startsWith("@")) : [];
  return scopes.flatMap((scope) => namesIn(join(folder, scope)).map((name) => join(folder, scope, name)));
}

const namesIn = (folder: string) => (isFolder(folder) ? readdirSync(folder) : []);
