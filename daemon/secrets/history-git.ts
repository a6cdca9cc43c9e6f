/** Runs git on a repository that may be a job's work. No caller's command may run a program that its settings name. */
import { spawn } from "node:child_process";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { codeOf } from "../../common/problem.ts";
import { inheritedEnvironment } from "../processes/environment.ts";
import { programPath } from "../processes/programs.ts";

/** A search that is stopped after this long goes on from there with the next command. */
const TIMEOUT_MS = 30 * 60_000;
/** A job can declare any repository safe, so this git must read it too. */
const SETTINGS = ["core.quotePath=false", "core.fsmonitor=false", "safe.directory=*"].flatMap((each) => ["-c", each]);

export interface GitPlace {
  cwd: string;
  /** More folders of objects to read from. */
  borrowed?: string[] | undefined;
}

interface Running {
  output: Readable;
  /** False if git is missing or can't read the repository, and then no job can either. It rejects if git was cut off. */
  succeeded: Promise<boolean>;
  stop(): void;
}

export function startGit({ cwd, borrowed = [] }: GitPlace, args: string[], input: string[] = []): Running {
  const env = {
    ...inheritedEnvironment(),
    PATH: programPath(),
    // With no protocol allowed, a partial clone fetches nothing.
    GIT_ALLOW_PROTOCOL: "none",
    GIT_ALTERNATE_OBJECT_DIRECTORIES: borrowed.map((folder) => JSON.stringify(folder)).join(":"),
  };
  const child = spawn("git", [...SETTINGS, ...args], { cwd, env, stdio: ["pipe", "pipe", "ignore"] });
  const timer = setTimeout(() => child.kill(), TIMEOUT_MS).unref();
  const succeeded = new Promise<boolean>((resolve, reject) => {
    child.on("error", (error) => {
      child.stdout.push(null);
      if (codeOf(error) === "ENOENT") resolve(false);
      else reject(error);
    });
    child.on("exit", (code, signal) =>
      signal ? reject(new Error(`git was ended by ${signal}`)) : resolve(code === 0),
    );
  }).finally(() => clearTimeout(timer));
  // The caller reads the output first.
  succeeded.catch(() => {});
  child.stdin.on("error", () => {}).end(input.map((line) => `${line}\n`).join(""));
  return { output: child.stdout, succeeded, stop: () => child.kill() };
}

/** Gives what git prints, also if it then fails. */
export async function askGit(place: GitPlace, args: string[], input?: string[]): Promise<Buffer> {
  const { output, succeeded } = startGit(place, args, input);
  const printed = await buffer(output);
  await succeeded;
  return printed;
}
