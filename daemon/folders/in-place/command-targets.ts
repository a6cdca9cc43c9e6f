/** Works out which files a shell line clearly writes or removes. Any other change is left for the owner to judge. */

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
/** Commands that finish too fast for the owner to save a file meanwhile. `git commit` isn't one: hooks may be slow. */
const QUICK = new Set([
  ...["cd", "echo", "printf", "cat", "ls", "head", "wc", "pwd", "true"],
  ...["status", "diff", "log", "show", "branch", "add", "rm", "mv"].map((verb) => `git ${verb}`),
  ...["clean", "reset", "stash", "restore", "checkout", "switch"].map((verb) => `git ${verb}`),
]);
/** Commands that finish quickly and normally succeed, so they aren't treated as conditions. */
const PLAIN = new Set([...QUICK, ...WRITERS, ...REMOVERS, ...COPIERS, "sed", "set", "export", "sort", "}"]);
/** Commands that are assumed to print something. `>>` changes a file only if something is printed. */
const PRINTERS = new Set(["echo", "printf", "cat"]);
/** The options whose argument is a file that is only read. */
const READS = /^(sed -\w*f|sed --file|(touch|truncate) -\w*r|\w+ --reference)$/;
/** Options with which a copy or move may skip its target, or with which the last argument isn't the target. */
const SPARES_TARGET = /^(-[a-zA-Z]*[nuitC]|--(no-clobber|update|interactive|target-directory|compare))/;

export interface Targets {
  /** Names relative to the top of the owner's folder. They may hold the wildcards * and ?. */
  writes: Name[];
  /** Files that the line names but might not write. A change to one may be the owner's. */
  mayWrite?: Name[];
  removes: Name[];
  /** Those of `writes` that the line may create as a folder with files in it, as `cp -r` does. */
  fills: Name[];
  /** The files that the line copies from. */
  sources?: Name[];
  /** The line removes files that it doesn't name, as `git clean` does. */
  sweeps: boolean;
  /** The line makes git overwrite files that it doesn't name, as `git reset --hard` does, and runs nothing slow. */
  resets: boolean;
}

/** `hasSucceeded` means that the line exited with code 0, which proves that more of its commands ran. */
export function targetsOf(line: string, cwd: string, top: string, hasSucceeded = false): Targets {
  const targets: Required<Targets> = {
    writes: [],
    mayWrite: [],
    removes: [],
    fills: [],
    sources: [],
    sweeps: false,
    resets: false,
  };
  const commands = commandsIn(line, cwd);
  const isQuick = commands.every((command) => QUICK.has(callOf(command).program));
  const surelyRan = surelyRun(commands, hasSucceeded);
  for (const command of commands) {
    const writes = surelyRan.has(command) ? targets.writes : targets.mayWrite;
    const { program, args, folder } = callOf(command);
    const add = (list: Name[], paths: string[], from = folder) =>
      list.push(
        ...paths
          .slice(0, MAX_TARGETS - list.length)
          .map((path) => nameOf(relativeName(top, resolve(from, nativePath(path))))),
      );
    const optionsEnd = args.includes("--") ? args.indexOf("--") : args.length;
    const isRead = (index: number) => READS.test(`${program} ${args[index - 1]}`);
    const operands = args.filter(
      (arg, index) => arg && (index > optionsEnd || !(arg.startsWith("-") || isRead(index))),
    );
    const [sources, last = ""] = [operands.slice(0, -1), operands.at(-1)];
    const backupEnding = inPlaceEnding(program, args);
    const discards = discardsEdits(program, args);

    add(writes, command.outputs, command.folder);
    add(PRINTERS.has(program) ? writes : targets.mayWrite, command.appends, command.folder);
    // Without -e, the first argument of perl is its script.
    const hasScriptFile = program === "perl" && !args.some((arg) => /^-\w*[eE]$/.test(arg));
    if (WRITERS.has(program) || backupEnding !== undefined) add(writes, operands.slice(hasScriptFile ? 1 : 0));
    if (backupEnding)
      add(
        writes,
        operands.map((operand) => operand + backupEnding),
      );
    // Git doesn't rewrite a file that already has the wanted content.
    const restored = isQuick ? writes : targets.mayWrite;
    if (discards && program === "git restore") add(restored, operands);
    if (program === "git checkout") add(restored, args.slice(optionsEnd + 1));
    if (REMOVERS.has(program) && !args.includes("--cached")) add(targets.removes, operands);
    if (MOVERS.has(program)) add(targets.removes, sources);
    const copies = COPIERS.has(program) ? [last, ...sources.map((source) => `${last}/${basename(source)}`)] : [];
    const maySpare = args.slice(0, optionsEnd).some((arg) => SPARES_TARGET.test(arg) && program !== "ln");
    add(maySpare ? targets.mayWrite : writes, copies);
    if (COPIERS.has(program) && !MOVERS.has(program)) add(targets.sources, sources);
    if (
      program === "cp" &&
      surelyRan.has(command) &&
      args.some((arg) => /^(-\w*[rRa]|--recursive|--archive)/.test(arg))
    )
      add(targets.fills, copies);
    targets.sweeps ||= discards || removesUnnamed(program, args);
    targets.resets ||= discards;
  }
  return { ...targets, resets: targets.resets && isQuick };
}

/** The commands that no condition, failure or stop can have skipped. */
function surelyRun(commands: ShellCommand[], hasSucceeded: boolean): Set<ShellCommand> {
  const sure = new Set<ShellCommand>();
  // If the line succeeded, so did every command from here on.
  const lastChain = commands.findLastIndex(({ after }) => after === ";" || after === "||");
  const isChainSure = hasSucceeded && commands[lastChain]?.after !== "||";
  let [maySkip, hasCondition, mayHaveEnded] = [false, false, false];
  for (const [at, command] of commands.entries()) {
    if (command.after === ";") [maySkip, hasCondition] = [false, false];
    maySkip ||= command.after === "||" || (command.after === "&&" && hasCondition && !(isChainSure && at > lastChain));
    if (!maySkip && !mayHaveEnded && !command.isInBlock) sure.add(command);
    const { program, args } = callOf(command);
    const isPlain = !program || PLAIN.has(program) || inPlaceEnding(program, args) !== undefined;
    hasCondition ||= !isPlain || program === "ls" || program === "git diff";
    // A pipe's commands start together, so only what comes after its end is in doubt.
    const endsPipe = commands[at + 1]?.after !== "|";
    mayHaveEnded ||= (hasCondition && endsPipe && !hasSucceeded) || program === "exit" || program === "exec";
  }
  return sure;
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

/** Returns a test for whether a name matches any of the targets. */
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
