/** Runs git so that it starts none of a repository's hooks or monitors, and uses no network. */

import { spawn } from "node:child_process";
import { delimiter } from "node:path";
import { Problem } from "../../common/problem.ts";
import { findProgram } from "../processes/programs.ts";
import type { Setting } from "../sandbox/git-config-text.ts";

const MAX_COMPLAINT_LENGTH = 2000;
const VALUE_VARIABLE = "FARHAND_GIT_SETTING_";
const INERT = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"];
/** Use the full path on Windows, where a bare name could run a git.exe from among the project's files. */
const GIT = (process.platform === "win32" && findProgram("git")) || "git";
/** A clone's paths are longer than the checkout's, and Git for Windows limits them to 260 characters by default. */
export const SYSTEM_SETTINGS: Setting[] = process.platform === "win32" ? [["core.longpaths", "true"]] : [];
const ENVIRONMENT = {
  LC_ALL: "C",
  GIT_OPTIONAL_LOCKS: "0",
  GIT_LITERAL_PATHSPECS: "1",
  GIT_NO_LAZY_FETCH: "1",
  GIT_ALLOW_PROTOCOL: "none",
  GIT_DEFAULT_REF_FORMAT: "files",
};

export interface GitOptions {
  input?: Uint8Array | string;
  /** A file descriptor that takes the output. */
  output?: number;
  env?: Record<string, string>;
  /** Settings for this run. */
  settings?: Setting[];
  /** Git is killed after this long. */
  timeoutMs?: number;
}

/** Runs git in one repository. Resolves to its output, or throws a Problem with git's error message. */
export type Git = (args: string[], options?: GitOptions) => Promise<Buffer>;

const objectFolders = new Set<string>();

/** Lets every later run read the objects in these folders too. */
export function shareObjects(folders: string[]): void {
  for (const folder of folders) objectFolders.add(folder);
}

export function unshareObjects(folders: string[]): void {
  for (const folder of folders) objectFolders.delete(folder);
}

/**
 * `-c` ends a name at its first "=", but a filter's name may contain one. `--config-env` needs git 2.31, so it is used
 * only for such names.
 */
const asOption = ([name, value]: Setting, at: number) =>
  name.includes("=") ? [`--config-env=${name}=${VALUE_VARIABLE}${at}`] : ["-c", `${name}=${value}`];

export function gitIn(cwd: string, flags: string[] = [], bound: Record<string, string> = {}): Git {
  return (args, { input, output, env, settings = [], timeoutMs } = {}) =>
    new Promise((resolve, reject) => {
      const alternates = [...objectFolders].map((folder) => `"${folder.replace(/["\\]/g, "\\$&")}"`).join(delimiter);
      // `git config` runs nothing, and must report the repository's own values.
      const overrides = [
        ...(args[0] === "config" ? [] : [...INERT, ...SYSTEM_SETTINGS.flatMap(asOption)]),
        ...settings.flatMap(asOption),
      ];
      const values = Object.fromEntries(settings.map(([, value], at) => [VALUE_VARIABLE + at, value]));
      const child = spawn(GIT, [...flags, ...overrides, ...args], {
        cwd,
        timeout: timeoutMs,
        env: {
          ...process.env,
          ...ENVIRONMENT,
          GIT_ALTERNATE_OBJECT_DIRECTORIES: alternates,
          ...values,
          ...bound,
          ...env,
        },
        stdio: ["pipe", output ?? "pipe", "pipe"],
      });
      const chunks: Buffer[] = [];
      let complaint = "";
      child.stdout?.on("data", (chunk) => chunks.push(chunk));
      child.stderr?.on("data", (chunk) => {
        complaint = (complaint + chunk).slice(-MAX_COMPLAINT_LENGTH);
      });
      // Git may end without reading its input. Its exit code then says why.
      child.stdin?.on("error", () => {}).end(input);
      child.on("error", ({ message }) => reject(new Problem(`Can't run git in ${cwd}: ${message}.`, "Install git.")));
      child.on("close", (code) => {
        if (code === 0) resolve(Buffer.concat(chunks));
        else reject(new Problem(complaint.trim() || `git ${args[0]} ended with code ${code}.`));
      });
    });
}

/** The repository whose top is `top`. Git never looks for another above it. */
export const repositoryAt = (top: string) => gitIn(top, ["--git-dir=.git", "--work-tree=."]);

export const line = async (output: Promise<Buffer>) => (await output).toString().replace(/\n$/, "");
export const lines = async (output: Promise<Buffer>) => (await output).toString().split("\n").filter(Boolean);

/** Turns a failure into empty output. Some queries fail normally, such as for HEAD in a repository with no commits. */
export const orNothing = (output: Promise<Buffer>) => output.catch(() => Buffer.alloc(0));

export const succeeds = (output: Promise<Buffer>) =>
  output.then(
    () => true,
    () => false,
  );
