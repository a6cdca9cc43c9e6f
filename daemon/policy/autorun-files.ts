/**
 * Autorun files: the files in a project that the owner's own tools run or obey unasked, outside the sandbox. This is the
 * list of those that are known by name. Git's settings name more.
 */

/** The name prefix of the folders where a command's new autorun files wait for the owner's review. */
export const HELD_FOLDER = ".held-for-review-";

/** "*" stands for any part of one name. A folder stands for all that is in it. */
const AUTORUN = [
  // Git's hook managers. Husky recreates ".husky/_" when it activates that folder.
  ...[".husky/*", ".huskyrc*", "husky.config.*", ".githooks", ".git-hooks", ".pre-commit-config.y*ml", "prek.toml"],
  ...["lefthook.*ml", "lefthook.json*", "lefthook-local.*", ".lefthook*", ".overcommit.yml", ".simple-git-hooks.*"],
  ...[".lintstagedrc*", "lint-staged.config.*"],
  // What a shell loads on entering a folder.
  ...[".envrc", ".envrc.local", ".envrc.private", ".direnv/*.rc", ".autoenv*", ".rvmrc", ".tool-versions", ".rtx.toml"],
  ...["mise.toml", "mise.*.toml", ".mise.toml", ".mise.*.toml", ".mise", "mise/config*.toml", "mise/conf.d"],
  // Package managers. Maven's wrapper must still be able to download its jar.
  ...[".npmrc", ".yarnrc", ".yarnrc.yml", ".yarn/releases", ".yarn/plugins", ".yarn/sdks", ".pnpmfile.*js"],
  ...["bunfig.toml", ".cargo/config", ".cargo/config.toml", "rust-toolchain", "rust-toolchain.toml", ".bundle/config"],
  ...[".mvn/*.xml", ".mvn/*.config", "wrapper/maven-wrapper.*", "wrapper/gradle-wrapper.*", "nuget.config"],
  ...["pip.conf", "pip.ini", "uv.toml", "poetry.toml", ".pdm-plugins"],
  // Editors, debuggers and interpreters.
  ...[".vscode", "*.code-workspace", ".idea", ".devcontainer", ".devcontainer.json", ".zed", ".helix", ".fleet"],
  ...["*.sublime-project", ".exrc", ".nvimrc", ".nvim.lua", ".lazy.lua", ".vimrc", ".lvimrc", ".dir-locals*.el"],
  ...[".gdbinit", ".lldbinit", ".Rprofile"],
  // Agents.
  ...[".claude/*", ".mcp.json", ".cursor", ".codex", ".gemini", ".windsurf", ".continue", ".roo", ".kiro/hooks"],
  ...[".kiro/settings", ".amazonq", ".opencode", "opencode.json*", ".aider.conf.yml", ".github/hooks"],
  `${HELD_FOLDER}*`,
];
export const EXCEPTIONS = [".husky/_", ".claude/worktrees"];
export const ALONE_GLOBS = AUTORUN.filter((glob) => !glob.includes("/"));
export const IN_FOLDER_GLOBS = AUTORUN.filter((glob) => glob.includes("/"));
/** The folders that some autorun files lie in, such as ".cargo". */
export const SETTINGS_FOLDERS = [...new Set(IN_FOLDER_GLOBS.map((glob) => glob.replace(/\/.*/, "")))];

function shapeOf(globs: string[]): RegExp {
  const bodies = globs.map((glob) => glob.replaceAll(".", "\\.").replaceAll("*", "[^/]*"));
  // On many disks ".ENVRC" opens ".envrc".
  return new RegExp(`^(?:${bodies.join("|")})$`, "i");
}

const ALONE = shapeOf(ALONE_GLOBS);
const IN_FOLDER = shapeOf(IN_FOLDER_GLOBS);
const EXCEPTED = shapeOf(EXCEPTIONS);
/** Many projects make one of these folders a link to a shared one. The link then decides which settings apply. */
const HOLDER = shapeOf([...SETTINGS_FOLDERS.filter((name) => name !== "wrapper"), "gradle/wrapper", ".mvn/wrapper"]);

/** Takes the name of an entry, and the name of the folder that it is in. */
export function isAutorunName(folder: string, name: string, isLink = false): boolean {
  const both = `${folder}/${name}`;
  const isHolder = isLink && (HOLDER.test(name) || HOLDER.test(both));
  return ALONE.test(name) || (IN_FOLDER.test(both) && !EXCEPTED.test(both)) || isHolder;
}

/** Whether a relative path has such a name, or lies in a folder that has one. */
export function hasAutorunName(path: string, isLink = false): boolean {
  const names = path.split(/[/\\]/);
  return names.some((name, at) => isAutorunName(names[at - 1] ?? "", name, isLink && at === names.length - 1));
}
