/** Guesses from a shell line, and from the scripts that it runs, what it may ask of git. */
import { join, resolve } from "node:path";
import { textOf } from "../policy/small-file.ts";

const MAX_WORDS = 200;
const MAX_SCRIPTS = 20;
const GIT = /\bgit\b/;
const MAY_VISIT_MANY = /\b(for|while|find|xargs|foreach|parallel|submodules?)\b/;
/** These print nothing of old commits, so they may run before a history has been searched. */
const PRINTS_NO_HISTORY =
  /^\s*(cd\s|git (status|add|commit|push|rev-parse|ls-files)\b(?!.*\s-(-verbose|-patch|\w*[vpi]\w*\b))|$)/;
const BARE_SHELL = /(^|[\s/])(ba|da|fi|z)?sh( +-[\w-]+)*\s*$/;
const FETCHES = /\b(git|gh)\b[^\n;&|]*\b(fetch|pull|clone|(remote|submodule) update|pr checkout)\b/;
const PRINTS_FILES = /\bgit\b[^\n;&|]*\b(show|log|cat-file|grep|diff|blame|archive|format-patch|whatchanged)\b/;
const SCRIPT_NAME = /\.(\w{0,2}sh|py|[cm]?[jt]s|rb|pl|php)$/;
/** These programs run what a file in their folder says. */
const RUNNERS: Record<string, string> = {
  ...{ make: "Makefile", just: "justfile" },
  ...{ npm: "package.json", pnpm: "package.json", yarn: "package.json", bun: "package.json" },
};

/** What is known of a job before it runs. Without a line, it is a file job. */
export interface Intent {
  line?: string;
  takesInput?: boolean;
}

export interface GitIntent {
  /** It prints nothing of old commits. */
  isHarmless: boolean;
  runsGit: boolean;
  /** It may print commits that it has itself fetched. */
  printsFetched: boolean;
  /** Takes the name of a repository's folder. */
  mayVisit(name: string): boolean;
}

export function gitIntentOf({ line = "", takesInput = false }: Intent, folder: string): GitIntent {
  const isHarmless = !takesInput && printsNoHistory(line);
  const texts = [line, ...(isHarmless ? [] : scriptsOf(line, folder).filter((text) => GIT.test(text)))];
  const has = (pattern: RegExp) => texts.some((text) => pattern.test(text));
  const runsGit = takesInput || (!isHarmless && has(GIT));
  // Nearly every script has a loop, so only one that also changes git's folder counts.
  const loops = (text: string, at: number) => MAY_VISIT_MANY.test(text) && (at === 0 || /\b(cd|cwd)\b|-C\b/.test(text));
  const visitsMany = runsGit && (texts.some(loops) || (takesInput && BARE_SHELL.test(line)));
  return {
    ...{ isHarmless, runsGit, printsFetched: runsGit && has(FETCHES) && has(PRINTS_FILES) },
    mayVisit: (name) => visitsMany || texts.some((text) => text.includes(name)),
  };
}

function printsNoHistory(line: string): boolean {
  const commands = line.replace(/'[^']*'|"[^"]*"/g, "_").split(/[;&|\n]/);
  return !/[`\\]|[$<>]\(/.test(line) && commands.every((command) => PRINTS_NO_HISTORY.test(command));
}

/** The texts of the scripts that the line names, and of the shell scripts that those name. */
function scriptsOf(line: string, start: string): string[] {
  const [texts, tried] = [[line], new Set<string>()];
  let folder = start;
  // The loop also visits the texts that it adds.
  for (const [depth, text] of texts.entries()) {
    const words = depth === 0 ? text.split(/[\s;&|'"()<>]+/) : (text.match(/(?<![\w./-])[\w./-]+\.sh\b/g) ?? []);
    for (const [at, word] of words.slice(0, MAX_WORDS).entries()) {
      if (words[at - 1] === "cd") folder = resolve(folder, word);
      const runs = Object.hasOwn(RUNNERS, word) ? RUNNERS[word] : undefined;
      const path = runs ? join(folder, runs) : resolve(folder, word);
      if (texts.length > MAX_SCRIPTS || tried.has(path)) continue;
      tried.add(path);
      const script = textOf(path);
      if (runs === "package.json") texts.push(/"scripts"\s*:\s*\{.*?"\s*\}/s.exec(script)?.[0] ?? "");
      else if (runs || SCRIPT_NAME.test(word) || script.startsWith("#!") || BARE_SHELL.test(words[at - 1] ?? ""))
        texts.push(script);
    }
  }
  return texts.slice(1);
}
