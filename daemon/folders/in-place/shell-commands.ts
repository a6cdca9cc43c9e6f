/** Splits a shell line into its simple commands. It expands braces, but no variables or wildcards. */
import { resolve } from "node:path";
import { nativePath } from "../../policy/real-path.ts";

const MAX_LINE_LENGTH = 100_000;
const MAX_BRACED_LENGTH = 1000;

const HERE_DOCUMENT = /<<-?\s*['"]?(\w+)['"]?([^\n]*)\n[\s\S]*?\n\s*\1(?=\n|$)/g;
const TOKEN = /#.*|\d?>&[\d-]|(?:\d|&)?>[>|]?|&&|\|\||[;&|\n()<]|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()<>'"\\])+/g;
const QUOTING = /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/g;
const KEYWORD = /^(if|do|then|else|!|\{|\w+=.*)$/s;
const BRACES = /^([^{}'"\\$]*)\{([^{}'"\\,]*,[^{}'"\\]*)\}([^{}'"\\]*)$/;
const BLOCK_ENDS = new Map([
  ...Object.entries({ "(": ")", "{": "}", if: "fi", case: "esac" }),
  ...Object.entries({ for: "done", while: "done", until: "done" }),
]);
const JOINS = new Map<string, Join>([
  ["&&", "&&"],
  ["||", "||"],
  [";", ";"],
  ["&", ";"],
  ["\n", ";"],
]);

/** How two commands are joined. "|" also stands for any other joiner, such as a bracket. */
type Join = ";" | "&&" | "||" | "|";

interface Block {
  end: string;
  maySkip: boolean;
}

export interface ShellCommand {
  words: string[];
  /** The files that its output is redirected to, with `>` and with `>>`. */
  outputs: string[];
  appends: string[];
  /** What joins it to the command before it. */
  after: Join;
  /** It lies in an `if`, a loop, a function or the like, which may skip it. */
  isInBlock: boolean;
  /** Where it runs, after any `cd` before it. */
  folder: string;
}

export function commandsIn(line: string, cwd: string): ShellCommand[] {
  const text = line.slice(0, MAX_LINE_LENGTH).replace(HERE_DOCUMENT, "$2").replaceAll("\\\n", "");
  const tokens = (text.match(TOKEN) ?? []).filter((token) => !token.startsWith("#"));
  let command: ShellCommand = { words: [], outputs: [], appends: [], folder: cwd, after: ";", isInBlock: false };
  const commands = [command];
  /** The folders to return to, because a `cd` lasts only until its subshell ends. */
  const outerFolders: string[] = [];
  const blocks: Block[] = [];
  let previousFolder = cwd;
  for (const [index, token] of tokens.entries()) {
    const [word, previous] = [token.replace(QUOTING, "$1$2$3"), tokens[index - 1] ?? ""];
    if (command.words.length === 0 || token === "(" || token === ")") {
      if (token === blocks.at(-1)?.end) blocks.pop();
      const end = BLOCK_ENDS.get(token);
      // A group after ")" is the body of a function.
      const isPlainGroup = /^[({]$/.test(token) && previous !== ")" && !/&&|\|\|/.test(command.after);
      if (end) blocks.push({ end, maySkip: !isPlainGroup || Boolean(blocks.at(-1)?.maySkip) });
    }
    if (/^(&&|\|\||[;&|\n()<])$/.test(token)) {
      let { folder } = command;
      const [program, target = ""] = command.words;
      if (program === "cd")
        [previousFolder, folder] = [folder, target === "-" ? previousFolder : resolve(folder, nativePath(target))];
      if (token === "(") outerFolders.push(folder);
      if (token === ")") folder = outerFolders.pop() ?? folder;
      const after =
        /^[\n(]$/.test(token) && isEmpty(command) && previous !== ")" ? command.after : (JOINS.get(token) ?? "|");
      command = { words: [], outputs: [], appends: [], folder, after, isInBlock: false };
      commands.push(command);
      continue;
    }
    command.isInBlock ||= Boolean(blocks.at(-1)?.maySkip);
    if (/^(\d|&)?>[>|]?$/.test(previous)) (previous.endsWith(">>") ? command.appends : command.outputs).push(word);
    else if (!/^(\d|&)?>/.test(token) && (command.words.length > 0 || !KEYWORD.test(word)))
      command.words.push(...(expandBraces(token) ?? [word]));
  }
  return commands.filter((each) => !isEmpty(each));
}

const isEmpty = ({ words, outputs, appends }: ShellCommand) => words.length + outputs.length + appends.length === 0;

/** For a word with one pair of braces and no quotes, such as `src/{a,b}.ts`. */
function expandBraces(token: string): string[] | undefined {
  const [, start, choices, end] = (token.length <= MAX_BRACED_LENGTH && BRACES.exec(token)) || [];
  return choices?.split(",").map((choice) => `${start}${choice}${end}`);
}
