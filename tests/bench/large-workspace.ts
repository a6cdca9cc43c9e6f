/** Fills a workspace with what makes an owner's real one large. */
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const SOURCE_FOLDERS = 20;
const DATA_SET_WIDTH = 500;
const IDENTITY = ["-c", "user.name=Owner", "-c", "user.email=owner@example.com"];

/**
 * Makes `repositories` named `project-0` and so on, each with a commit, 20 source folders and an ignored `.env`.
 * `folders` go into `data`, 500 to a parent. `hiddenFiles` go into `keys`, each with a size of its own.
 */
export function makeLargeWorkspace(workspace, { repositories = 0, folders = 0, hiddenFiles = 0 }) {
  const project = (index) => join(workspace, `project-${index}`);
  if (repositories > 0) makeRepository(project(0));
  for (let index = 1; index < repositories; index++) cpSync(project(0), project(index), { recursive: true });
  for (let index = 0; index < folders; index++) {
    mkdirSync(join(workspace, "data", `${Math.floor(index / DATA_SET_WIDTH)}`, `${index}`), { recursive: true });
  }
  if (hiddenFiles > 0) mkdirSync(join(workspace, "keys"));
  for (let index = 0; index < hiddenFiles; index++) {
    writeFileSync(join(workspace, "keys", `${index}.key`), "k".repeat(index));
  }
}

function makeRepository(folder) {
  for (let index = 0; index < SOURCE_FOLDERS; index++) mkdirSync(join(folder, "src", `${index}`), { recursive: true });
  writeFileSync(join(folder, ".gitignore"), ".env\n");
  writeFileSync(join(folder, ".env"), "TOKEN=decoy\n");
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  const git = (...args) => execFileSync("git", [...IDENTITY, ...args], { cwd: folder, env });
  git("init", "-q", "--template=", "--initial-branch=main");
  mkdirSync(join(folder, ".git", "hooks"));
  git("add", "-A");
  git("commit", "-qm", "Start");
}
