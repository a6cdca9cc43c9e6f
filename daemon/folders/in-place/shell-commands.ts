/** Splits a shell line into its simple commands. It expands braces, but no variables or wildcards. */
import { resolve } from "node:path";
import { nativePath } from "../../policy/real-path.ts";

const MAX_LINE_LENGTH = 100_000;
const MAX_BRACED_LENGTH = 1000;

const HERE_DOCUMENT = /<<-?\s*['"]?(\w+)['"]?([^\n]*)\n[\s\S]*?\n\s*\1(?=\n|$)/g;
const TOKEN = /#.*|\d?>&[\d-]|(?:\d|&)?>[>|]?|[;&|\n()<]|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()<>'"\\])+/g;
const QUOTING = /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/g;
const KEYWORD = /^(if|do|then|else|!|\{|\w+=.*)$/s;
const BRACES = /^([^{}'"\\$]*)\{([^{}'"\\,]*,[^{}'"\\]*)\}([^{}'"\\]*)$/;

export interface ShellCommand {
  words: string[];
  /** The files that its output is redirected to. */
  outputs: string[];
  /** Where it runs, after any `cd` before it. */
  folder: string;
}

export function commandsIn(line: string, cwd: string): ShellCommand[] {
  const text = line.slice(0, MAX_LINE_LENGTH).replace(HERE_DOCUMENT, "$2").replaceAll("\\\n", "");
  const tokens = (text.match(TOKEN) ?? []).filter((token) => !token.startsWith("#"));
  let command: ShellCommand = { words: [], outputs: [], folder: cwd };
  const commands = [command];
  /** A `cd` lasts only until its subshell ends. */
  const outerFolders: string[] = [];
  let previousFolder = cwd;
  for (const [index, token] of tokens.entries()) {
    const word = token.replace(QUOTING, "$1$2$3");
    if (/^[;&|\n()<]$/.test(token)) {
      let { folder } = command;
      const [program, target = ""] = command.words;
      if (program === "cd")
        [previousFolder, folder] = [folder, target === "-" ? previousFolder : resolve(folder, nativePath(target))];
      if (token === "(") outerFolders.push(folder);
      if (token === ")") folder = outerFolders.pop() ?? folder;
      command = { words: [], outputs: [], folder };
      commands.push(command);
    } else if (/^(\d|&)?>[>|]?$/.test(tokens[index - 1] ?? "")) command.outputs.push(word);
    else if (!/^(\d|&)?>/.test(token) && (command.words.length > 0 || !KEYWORD.test(word)))
      command.words.push(...(expandBraces(token) ?? [word]));
  }
  return commands.filter(({ words, outputs }) => words.length + outputs.length > 0);
}

/** For a word with one pair of braces and no quotes, such as `src/{a,b}.ts`. */
function expandBraces(token: string): string[] | undefined {
  const [, start, choices, end] = (token.length <= MAX_BRACED_LENGTH && BRACES.exec(token)) || [];
  return choices?.split(",").map((choice) => `${start}${choice}${end}`);
}
