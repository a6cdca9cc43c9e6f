/** A project's rules and skills, as its Worker is told them. */
import { basename, dirname } from "node:path/posix";
import type { saidBy } from "./chores.ts";

/** What the script shows of the nearest file of rules, and of each of those above it. */
const SHOWN_BYTES = [12_000, 6000];
const MAX_DESCRIPTION_LENGTH = 200;

/** The script may have cut the file in the middle of a character. */
function decode(bytes: Buffer): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  return new TextDecoder(encoding).decode(bytes).replaceAll("\r\n", "\n").replaceAll("\0", "").trim();
}

/** A field of the YAML between a file's first two `---`, with the indented lines that continue it. */
function fieldOf(text: string, name: string): string {
  const header = /^---\n([\s\S]*?)(\n---|$)/.exec(text)?.[1] ?? "";
  const value = new RegExp(`^${name}:[ \\t]*(?:[|>][+-]?)?(.*(?:\\n[ \\t]+.*)*)`, "m").exec(header)?.[1] ?? "";
  return value.replace(/\s+/g, " ").replace(/^ ?["']?|["']? ?$/g, "");
}

export function rulesAndSkills({ entries }: ReturnType<typeof saidBy>): string[] {
  const filesOf = (wanted: string) =>
    entries.flatMap(({ key, bytes }, index) => {
      const content = entries[index + 1]?.bytes;
      return key === wanted && content ? { path: bytes.toString(), size: content.length, text: decode(content) } : [];
    });

  const rules = filesOf("rules")
    .filter(({ text }, index, all) => text && all.findIndex((other) => other.text === text) === index)
    .map(({ path, size, text }) => {
      const rest = SHOWN_BYTES.includes(size) ? "\n[Read the file for the rest.]" : "";
      return `[The project's rules, from ${path}. Follow them where your brief doesn't say otherwise.]\n${text}${rest}`;
    })
    .reverse();

  const skills = new Map<string, string>();
  for (const { path, text } of filesOf("skill")) {
    const name = fieldOf(text, "name") || basename(dirname(path));
    const line = `${name}: ${fieldOf(text, "description").slice(0, MAX_DESCRIPTION_LENGTH)} (${path})`;
    if (!skills.has(name)) skills.set(name, line);
  }
  const heading = "[The project's skills. Read a skill's file before you do what it covers.]";
  return [...rules, ...(skills.size > 0 ? [[heading, ...skills.values()].join("\n")] : [])];
}
