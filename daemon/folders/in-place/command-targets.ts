/** Reads from a shell line which files it plainly writes or removes. Whatever it misses is left for the owner to judge. */
import { basename, relative, resolve } from "node:path";
import { type Name, nameOf } from "../file-names.ts";

const MAX_TARGETS = 200;
const MAX_LINE_LENGTH = 100_000;
const MAX_WILDCARDS = 3;

const HERE_DOCUMENT = /<<-?\s*['"]?(\w+)['"]?([^\n]*)\n[\s\S]*?\n\s*\1(?=\n|$)/g;
const TOKEN = /\d?>&[\d-]|(?:\d|&)?>[>|]?|[;&|\n()<]|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()<>'"\\])+/g;
const QUOTING = /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/g;
const KEYWORD = /^(do|then|else|\{|\w+=.*)$/s;
const WRITERS = new Set(["tee", "touch", "chmod", "truncate", "mkdir"]);
const REMOVERS = new Set(["rm", "rmdir", "unlink"]);
const COPIERS = new Set(["cp", "ln", "mv", "install"]);
const GIT_REMOVERS = new Set(["clean", "reset", "stash", "restore", "checkout", "switch", "rm", "mv"]);
const GIT_REWRITERS = new Set(["reset", "stash", "restore"]);

export interface Targets {
  /** Names relative to the top of the owner's folder. They may hold the wildcards * and ?. */
  writes: Name[];
  removes: Name[];
  /** It removes files that it doesn't name, as `git clean` does. */
  sweeps: boolean;
  /** It only runs git, and has git overwrite files that it doesn't name, as `git reset --hard` does. */
  resets: boolean;
}

export function targetsOf(line: string, cwd: string, top: string): Targets {
  const targets: Targets = { writes: [], removes: [], sweeps: false, resets: false };
  let [folder, isAllGit] = [cwd, true];
  const add = (list: Name[], paths: string[]) =>
    list.push(...paths.slice(0, MAX_TARGETS - list.length).map((path) => nameOf(relative(top, resolve(folder, path)))));

  for (const { words, outputs } of commandsIn(line)) {
    add(targets.writes, outputs);
    const [program = "", ...args] = words;
    const operands = args.filter((arg) => arg && !arg.startsWith("-"));
    const [first = "", sources, last = ""] = [operands[0], operands.slice(0, -1), operands.at(-1)];
    const editsInPlace = ["sed", "perl"].includes(program) && args.some((arg) => /^(-\w*i|--in-place)/.test(arg));
    if (program === "cd") folder = resolve(folder, first);
    else if (program !== "git") isAllGit = false;
    if (WRITERS.has(program) || editsInPlace) add(targets.writes, operands);
    if (REMOVERS.has(program)) add(targets.removes, operands);
    if (program === "mv") add(targets.removes, sources);
    if (COPIERS.has(program)) add(targets.writes, [last, ...sources.map((source) => `${last}/${basename(source)}`)]);
    targets.sweeps ||=
      (program === "git" && GIT_REMOVERS.has(first)) || (program === "find" && args.includes("-delete"));
    targets.resets ||= program === "git" && GIT_REWRITERS.has(first);
  }
  return { ...targets, resets: targets.resets && isAllGit };
}

function commandsIn(line: string): { words: string[]; outputs: string[] }[] {
  const tokens = line.slice(0, MAX_LINE_LENGTH).replace(HERE_DOCUMENT, "$2").match(TOKEN) ?? [];
  let command = { words: [] as string[], outputs: [] as string[] };
  const commands = [command];
  for (const [index, token] of tokens.entries()) {
    const word = token.replace(QUOTING, "$1$2$3");
    if (/^[;&|\n()<]$/.test(token)) {
      command = { words: [], outputs: [] };
      commands.push(command);
    } else if (/^(\d|&)?>[>|]?$/.test(tokens[index - 1] ?? "")) command.outputs.push(word);
    else if (!/^(\d|&)?>/.test(token) && (command.words.length > 0 || !KEYWORD.test(word))) command.words.push(word);
  }
  return commands.filter(({ words, outputs }) => words.length + outputs.length > 0);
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
