/** Reads from a shell line which files it plainly writes or removes. Whatever it misses is left for the owner to judge. */

import { basename, resolve } from "node:path";
import { nativePath, relativeName } from "../../policy/real-path.ts";
import { type Name, nameOf } from "../file-names.ts";
import { commandsIn, type ShellCommand } from "./shell-commands.ts";

const MAX_TARGETS = 200;
const MAX_WILDCARDS = 3;

const WRITERS = new Set(["tee", "touch", "chmod", "truncate", "mkdir"]);
const REMOVERS = new Set(["rm", "rmdir", "unlink", "git rm"]);
const MOVERS = new Set(["mv", "git mv"]);
const COPIERS = new Set(["cp", "ln", "install", ...MOVERS]);
/** These end at once, which leaves the owner no time to save a file meanwhile. A commit may run slow hooks. */
const QUICK = new Set([
  ...["cd", "echo", "printf", "cat", "ls", "head", "wc", "pwd", "true"],
  ...["status", "diff", "log", "show", "branch", "add", "rm", "mv"].map((verb) => `git ${verb}`),
  ...["clean", "reset", "stash", "restore", "checkout", "switch"].map((verb) => `git ${verb}`),
]);

export interface Targets {
  /** Names relative to the top of the owner's folder. They may hold the wildcards * and ?. */
  writes: Name[];
  removes: Name[];
  /** Those of `writes` that it may make as a folder with files in it, as `cp -r` does. */
  fills: Name[];
  /** It removes files that it doesn't name, as `git clean` does. */
  sweeps: boolean;
  /** It has git overwrite files that it doesn't name, as `git reset --hard` does, and runs nothing slow. */
  resets: boolean;
}

export function targetsOf(line: string, cwd: string, top: string): Targets {
  const targets: Targets = { writes: [], removes: [], fills: [], sweeps: false, resets: false };
  let isQuick = true;
  for (const command of commandsIn(line, cwd)) {
    const { program, args, folder } = callOf(command);
    const add = (list: Name[], paths: string[], from = folder) =>
      list.push(
        ...paths
          .slice(0, MAX_TARGETS - list.length)
          .map((path) => nameOf(relativeName(top, resolve(from, nativePath(path))))),
      );
    const optionsEnd = args.includes("--") ? args.indexOf("--") : args.length;
    const operands = args.filter((arg, index) => arg && (index > optionsEnd || !arg.startsWith("-")));
    const [sources, last = ""] = [operands.slice(0, -1), operands.at(-1)];
    const backupEnding = inPlaceEnding(program, args);
    const discards = discardsEdits(program, args);

    add(targets.writes, command.outputs, command.folder);
    if (WRITERS.has(program) || backupEnding !== undefined) add(targets.writes, operands);
    if (backupEnding)
      add(
        targets.writes,
        operands.map((operand) => operand + backupEnding),
      );
    if (discards && program === "git restore") add(targets.writes, operands);
    if (program === "git checkout") add(targets.writes, args.slice(optionsEnd + 1));
    if (REMOVERS.has(program) && !args.includes("--cached")) add(targets.removes, operands);
    if (MOVERS.has(program)) add(targets.removes, sources);
    const copies = COPIERS.has(program) ? [last, ...sources.map((source) => `${last}/${basename(source)}`)] : [];
    add(targets.writes, copies);
    if (program === "cp" && args.some((arg) => /^(-\w*[rRa]|--recursive|--archive)/.test(arg)))
      add(targets.fills, copies);
    targets.sweeps ||= discards || removesUnnamed(program, args);
    targets.resets ||= discards;
    isQuick &&= QUICK.has(program);
  }
  return { ...targets, resets: targets.resets && isQuick };
}

/** For git, the program includes the verb, as in "git reset". */
function callOf({ words: [path = "", ...args], folder }: ShellCommand) {
  const program = path.replace(/^(\/usr)?\/bin\//, "");
  if (program !== "git") return { program, args, folder };
  let [at, inner] = [0, folder];
  for (; args[at]?.startsWith("-"); at++) {
    if (args[at] === "-C") inner = resolve(inner, nativePath(args[++at] ?? ""));
    else if (args[at] === "-c") at++;
  }
  return { program: `git ${args[at]}`, args: args.slice(at + 1), folder: inner };
}

/** What `sed -i` or `perl -i` adds to a file's name for its backup: empty for no backup, undefined without `-i`. */
function inPlaceEnding(program: string, args: string[]): string | undefined {
  if (program !== "sed" && program !== "perl") return undefined;
  return args
    .map((arg) => /^(?:-[\dEalnprsuwz]*i|--in-place=?)(.*)$/.exec(arg)?.[1])
    .find((ending) => ending !== undefined);
}

/** Whether git overwrites uncommitted edits. */
function discardsEdits(program: string, args: string[]): boolean {
  const has = (...words: string[]) => words.some((word) => args.includes(word));
  if (program === "git reset") return has("--hard", "--merge", "--keep");
  if (program === "git restore") return has("--worktree", "-W") || !has("--staged", "-S");
  if (program === "git checkout") return has("--", ".", "-f", "--force");
  return program === "git stash" && !["list", "show", "drop", "clear"].includes(args[0] ?? "");
}

function removesUnnamed(program: string, args: string[]): boolean {
  if (program === "find") return args.includes("-delete") || args[args.indexOf("-exec") + 1] === "rm";
  if (program === "git clean") return !args.some((arg) => /^(-[a-z]*n|--dry-run)/i.test(arg));
  const onlyMakesBranch = args.length === 2 && /^-[bc]$/i.test(args[0] ?? "");
  return (program === "git checkout" || program === "git switch") && !onlyMakesBranch;
}

/** A test for the names that any of the targets stands for. */
export function targetTest(targets: Name[]): (name: Name) => boolean {
  const shapes = targets
    .filter((target) => target.split("*").length <= MAX_WILDCARDS + 1)
    .map((target) =>
      target
        .replace(/[\\^$.+()[\]{}|]/g, "\\$&")
        .replace(/\?/g, "[^/]")
        .replace(/\*/g, "[^/]*"),
    );
  const shape = new RegExp(`^(?:${shapes.join("|")})$`);
  return (name) => shape.test(name);
}
