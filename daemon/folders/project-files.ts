/** Reads a project's instructions for agents: its rules, its skills and its setup script. */
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { frontMatterField } from "../../common/front-matter.ts";
import { codeOf, messageOf } from "../../common/problem.ts";
import { readAsSaved } from "../files/encoding.ts";
import { contains, isFolder, realPath } from "../policy/real-path.ts";

/** How many bytes are shown of the nearest rules file, and of the next two above it. */
const SHOWN_BYTES = [12_000, 6000, 6000];
const MAX_FILE_BYTES = 4 * 2 ** 20;
/** An AGENTS.md that is shorter than this and mentions CLAUDE.md is treated as a pointer to that file. */
const MAX_POINTER_LENGTH = 300;
const MAX_SKILLS = 30;
const MAX_FIELD_LENGTH = 200;
const SETUP = ".farhand/setup";
/** This file's modification time is when the setup script ended. */
export const SETUP_MARK = ".git/farhand-setup-ended";

interface Reading {
  top: string;
  /** The folder in it where jobs start. */
  here: string;
  /** Where jobs see `top`. */
  shownAt: string;
  /** Links that lead out of `top` are not followed. */
  staysInside: boolean;
}

export function readProjectFiles({ top, here, shownAt, staysInside }: Reading) {
  const notes: string[] = [];
  const shown = (file: string) => join(shownAt, relative(top, file));

  function textIn(file: string): string | undefined {
    if (!existsSync(file)) return undefined;
    try {
      if (staysInside && !contains(top, realPath(file))) throw new Error("it leads out of the project");
      const stats = statSync(file);
      if (!stats.isFile() || stats.size > MAX_FILE_BYTES) throw new Error("it is no file, or is over 4 MiB");
      const text = readAsSaved(readFileSync(file))?.utf8.toString();
      if (text === undefined) throw new Error("it isn't text, or is UTF-16 with no byte order mark");
      return text.replace(/\r\n?/g, "\n").trim();
    } catch (error) {
      notes.push(`${shown(file)} couldn't be read: ${codeOf(error) ?? messageOf(error)}.`);
      return undefined;
    }
  }

  function rulesIn(folder: string) {
    const [agents, claude] = [join(folder, "AGENTS.md"), join(folder, "CLAUDE.md")];
    const text = textIn(agents);
    const givesWay = !text || (text.length < MAX_POINTER_LENGTH && text.includes("CLAUDE.md"));
    const other = givesWay ? textIn(claude) : undefined;
    return other ? [{ path: shown(claude), text: other }] : text ? [{ path: shown(agents), text }] : [];
  }

  const found = [];
  for (let folder = here; contains(top, folder); folder = dirname(folder)) {
    found.push(...rulesIn(folder));
    if (folder === top) break;
  }
  const distinct = found.filter(({ text }, at, all) => all.findIndex((other) => other.text === text) === at);
  const rules = distinct.slice(0, SHOWN_BYTES.length).map(({ path, text }, at) => {
    const start = Buffer.from(text).subarray(0, SHOWN_BYTES[at]).toString();
    return { path, text: start, isCut: start !== text };
  });
  for (const { path } of distinct.slice(SHOWN_BYTES.length)) notes.push(`${path} has more of the project's rules.`);

  const skills = new Map<string, { path: string; name: string; description: string }>();
  for (const folder of [".agents/skills", ".claude/skills"].map((path) => join(top, path)).filter(isFolder)) {
    for (const file of readdirSync(folder)
      .sort()
      .map((name) => join(folder, name, "SKILL.md"))) {
      const text = textIn(file);
      const name = text === undefined ? "" : fieldOf(text, "name") || basename(dirname(file));
      if (text === undefined || skills.has(name)) continue;
      if (skills.size === MAX_SKILLS) {
        notes.push(`Only ${MAX_SKILLS} skills are listed. ${shown(folder)} has more.`);
        break;
      }
      skills.set(name, { path: shown(file), name, description: fieldOf(text, "description") });
    }
  }
  return { rules: rules.reverse(), skills: [...skills.values()], notes };
}

const fieldOf = (text: string, name: string) => frontMatterField(text, name).slice(0, MAX_FIELD_LENGTH);

/** The shell line that runs the project's setup script from the top of the clone. Empty if there is none. */
export function setupLine(top: string): string {
  const script = scriptLine(top);
  return script && `${script}; code=$?; touch ${SETUP_MARK}; exit $code`;
}

function scriptLine(top: string): string {
  const file = join(top, SETUP);
  if (!existsSync(file) || !statSync(file).isFile() || statSync(file).size > MAX_FILE_BYTES) return "";
  const text = readFileSync(file, "utf8");
  const interpreter = /^\ufeff?#!([^\r\n]*)/.exec(text)?.[1]?.trim() ?? "bash";
  if (!/\r\n|^\ufeff/.test(text) || !/sh\b/.test(interpreter)) return `${interpreter} ${SETUP}`;
  // Strip a Windows editor's byte order mark and CRs, which a shell would read as parts of commands.
  return `${interpreter} -c "$(tail -c +${text.startsWith("\ufeff") ? 4 : 1} ${SETUP} | tr -d '\\r')" ${SETUP}`;
}
