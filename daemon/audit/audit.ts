/**
 * The local log of what the brain had this machine do: lines of JSON in numbered files, of which the last few are kept.
 * A file is only ever appended to or removed, so the daemon, its keepers and the commands need no lock between them.
 */
import { appendFileSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { StatePaths } from "../jobs/state-folder.ts";

const ROTATION = { fileBytes: 8 * 1024 * 1024, files: 8 };
const MAX_TEXT_LENGTH = 16 * 1024;

interface OfJob {
  job: string;
  scope: string;
}

/** Never a secret's value, a file's content, a header or a query string. */
export type AuditEntry =
  | (OfJob & {
      kind: "job";
      event: "started" | "ended" | "refused";
      /** "command", "read" and so on. */
      operation?: string;
      /** The command or path. */
      summary?: string;
      path?: string;
      profile?: string;
      confined?: boolean;
      secrets?: string[];
      /** As the API names it: "exited", "denied". */
      state?: string;
      exitCode?: number;
      reason?: string;
    })
  | (OfJob & { kind: "decision"; approval: string; needs: string[]; decision: string; by: string })
  | (OfJob & { kind: "host"; host: string; port: number; allowed: boolean; reason?: string })
  | (OfJob & {
      kind: "secret";
      secret: string;
      use: "sent" | "exposed" | "refused";
      host?: string;
      port?: number;
      method?: string;
      path?: string;
      reason?: string;
    })
  | { kind: "pause"; event: "paused" | "resumed" };

export type Audit = (entry: AuditEntry) => void;

/** The function never throws: a full disk must not keep a job from being stopped or its end from being told. */
export function openAudit(paths: Pick<StatePaths, "audit">, rotation = ROTATION): Audit {
  let failing = false;
  return (entry) => {
    try {
      const line = JSON.stringify({ time: new Date().toISOString(), ...entry }, shorten);
      appendFileSync(currentFile(paths.audit, rotation), `${line}\n`, { mode: 0o600 });
      failing = false;
    } catch (error) {
      if (!failing) log.error(`Can't write the audit log: ${messageOf(error)}. Entries are being lost.`);
      failing = true;
    }
  };
}

/** Oldest first. */
export const auditFiles = (folder: string) => numbersIn(folder).map((number) => fileOf(folder, number));

function currentFile(folder: string, rotation: typeof ROTATION): string {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const numbers = numbersIn(folder);
  const last = numbers.at(-1) ?? 1;
  const size = statSync(fileOf(folder, last), { throwIfNoEntry: false })?.size ?? 0;
  if (size < rotation.fileBytes) return fileOf(folder, last);
  for (const old of numbers) if (old <= last + 1 - rotation.files) rmSync(fileOf(folder, old), { force: true });
  return fileOf(folder, last + 1);
}

const fileOf = (folder: string, number: number) => join(folder, `${String(number).padStart(6, "0")}.jsonl`);

function numbersIn(folder: string): number[] {
  return readdirSync(folder)
    .filter((name) => /^\d{6,}\.jsonl$/.test(name))
    .map((name) => Number.parseInt(name, 10))
    .sort((a, b) => a - b);
}

function shorten(_key: string, value: unknown): unknown {
  if (typeof value !== "string" || value.length <= MAX_TEXT_LENGTH) return value;
  return `${value.slice(0, MAX_TEXT_LENGTH)}… (${value.length - MAX_TEXT_LENGTH} more characters)`;
}
