import { existsSync, readFileSync } from "node:fs";
import { codeOf } from "../../common/problem.ts";
import { type AuditEntry, auditFiles } from "./audit.ts";

export type TimedEntry = AuditEntry & { time: string };

/** The last `limit` entries that `wanted` picks, oldest first. */
export function readAudit(folder: string, limit: number, wanted = (_entry: TimedEntry) => true): TimedEntry[] {
  let entries: TimedEntry[] = [];
  for (const file of existsSync(folder) ? auditFiles(folder).reverse() : []) {
    if (entries.length >= limit) break;
    entries = [...linesOf(file).flatMap(parseLine).filter(wanted), ...entries];
  }
  return entries.slice(-limit);
}

function linesOf(file: string): string[] {
  try {
    return readFileSync(file, "utf8").split("\n");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    throw error;
  }
}

function parseLine(line: string): TimedEntry[] {
  // A power cut or a full disk can leave half an entry, with the next one on the same line. Searching for the last
  // start is safe, because no string holds an unescaped quote.
  const start = line.lastIndexOf('{"time":"');
  try {
    return start < 0 ? [] : [JSON.parse(line.slice(start))];
  } catch {
    // The line holds only half an entry.
    return [];
  }
}
