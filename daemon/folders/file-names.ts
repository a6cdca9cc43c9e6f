/**
 * A file's name in a repository is bytes, which needn't be UTF-8. So a `Name` holds one character for each byte. It is
 * relative to the top of its repository.
 */
import { lstatSync, type Stats } from "node:fs";
import { codeOf } from "../../common/problem.ts";

export type Name = string;

const MAX_LISTED = 5;

export const namesIn = (output: Buffer): Name[] => output.toString("latin1").split("\0").filter(Boolean);
export const nameList = (names: Iterable<Name>) => Buffer.from([...names, ""].join("\0"), "latin1");
export const nameOf = (text: string): Name => Buffer.from(text).toString("latin1");
export const asText = (name: Name) => (/[\x80-\xff]/.test(name) ? Buffer.from(name, "latin1").toString() : name);
export const parentOf = (name: Name): Name => name.slice(0, Math.max(0, name.lastIndexOf("/")));

export function pathOf(top: string, name: Name): string | Buffer {
  // Names on Windows are Unicode, and Node lifts the limit of 260 characters only for a path that is a string.
  if (process.platform === "win32") return `${top}/${asText(name)}`;
  return /[\x80-\xff]/.test(name) ? Buffer.from(`${nameOf(top)}/${name}`, "latin1") : `${top}/${name}`;
}

/** Undefined if there is no such entry, or if one of its parents is a file. */
export function statOf(top: string, name: Name): Stats | undefined {
  try {
    return lstatSync(pathOf(top, name), { throwIfNoEntry: false });
  } catch (error) {
    if (codeOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

/** "a, b and 3 more" */
export function firstFew(texts: string[]): string {
  const rest = texts.length - MAX_LISTED;
  // A Worker reads these inside brackets, which a name must not close.
  const listed = texts.slice(0, MAX_LISTED).map((text) => (text.includes("]") ? JSON.stringify(text) : text));
  return listed.join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}
