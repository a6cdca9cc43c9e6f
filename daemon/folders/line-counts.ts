/** Reads the output of `git diff-tree -z --numstat`. */
import type { Name } from "./file-names.ts";

export interface LineCount {
  name: Name;
  /** Set for a rename. The patch then has only the lines that changed. */
  oldName?: Name | undefined;
  added: number;
  removed: number;
  isBinary: boolean;
}

/** `fields` is the output, split at its zero bytes. A rename's row has no name, and its two names follow it. */
export function lineCountsIn(fields: Name[]): LineCount[] {
  const counts: LineCount[] = [];
  for (let at = 0; at < fields.length; at++) {
    const [, added, removed, name] = /^(.*?)\t(.*?)\t(.*)$/s.exec(fields[at] ?? "") ?? [];
    const names = name ? { name } : { oldName: fields[++at], name: fields[++at] ?? "" };
    counts.push({ ...names, added: Number(added) || 0, removed: Number(removed) || 0, isBinary: added === "-" });
  }
  return counts;
}
