/** Runs git on a folder of objects that may be a job's work. Git runs in an empty repository, so it reads none of the job's settings. */
import { spawn } from "node:child_process";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { codeOf } from "../../common/problem.ts";
import { programPath } from "../processes/programs.ts";

const TIMEOUT_MS = 30 * 60_000;

export interface GitPlace {
  /** An empty repository of Farhand's own. */
  cwd: string;
  /** The folders of objects to read from. */
  folders: string[];
  /** The file that says where a shallow history ends. */
  shallow?: string | undefined;
  index?: string | undefined;
}

interface Running {
  output: Readable;
  /** False if git is missing or can't read the objects, in which case no job can either. Rejects if git was killed. */
  succeeded: Promise<boolean>;
  stop(): void;
}

export function startGit(
  { cwd, folders, shallow = "", index }: GitPlace,
  args: string[],
  input: string[] = [],
): Running {
  const [own, ...borrowed] = folders;
  const env = {
    PATH: programPath(),
    GIT_DIR: cwd,
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_SHALLOW_FILE: shallow,
    GIT_INDEX_FILE: index,
    GIT_OBJECT_DIRECTORY: own,
    GIT_ALTERNATE_OBJECT_DIRECTORIES: borrowed.map((folder) => JSON.stringify(folder)).join(":"),
  };
  const child = spawn("git", ["-c", "core.quotePath=false", ...args], { cwd, env, stdio: ["pipe", "pipe", "ignore"] });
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
  // Avoids an unhandled rejection, since the caller reads the output before it awaits this.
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

/** Calls `take` with each line that git prints, and says whether git succeeded. */
export async function eachLineOf(git: Running, take: (line: string) => void): Promise<boolean> {
  try {
    let rest = "";
    for await (const chunk of git.output.setEncoding("utf8")) {
      const lines = (rest + chunk).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) take(line);
    }
    return await git.succeeded;
  } finally {
    git.stop();
  }
}
