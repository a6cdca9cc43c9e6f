/**
 * The local log of what the brain had this machine do: lines of JSON in numbered files, of which old ones are dropped.
 * A file is only ever appended to or removed, so the daemon, its keepers and the commands need no lock between them.
 */

import { appendFileSync, existsSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { isoTime } from "../../common/iso-time.ts";
import { log } from "../../common/log.ts";
import { codeOf, messageOf } from "../../common/problem.ts";
import { releasePiece } from "../jobs/reserve.ts";
import type { StatePaths } from "../jobs/state-folder.ts";

const ROTATION = {
  fileBytes: 8 * 1024 * 1024,
  /** This many files are kept whatever their age. */
  files: 8,
  /** No entry younger than this is dropped, so that a flood of jobs can't hide what came before it. */
  keptMs: 7 * 24 * 60 * 60_000,
  /** With this many files, no job starts. Running jobs may go over it by the number in `files`. */
  fullAt: 128,
};
const MAX_TEXT_LENGTH = 16 * 1024;
const MAX_UNWRITTEN = 1000;
const RETRY_MS = 1000;

interface OfJob {
  job: string;
  scope: string;
}

/** An entry never holds a secret's value, a file's content, a header or a query string. */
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
  /** The brain has connected to a scope's port, or has tried to. */
  | (OfJob & { kind: "port"; port: number; allowed: boolean; reason?: string })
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
  | (OfJob & {
      kind: "ssh";
      use: "login" | "signature" | "refused";
      /** Its fingerprint. */
      key?: string;
      /** As the policy names it. */
      login?: string;
      reason?: string;
    })
  | { kind: "passkey"; event: "added" | "removed"; code: string; origin: string }
  | { kind: "pause"; event: "paused" | "resumed" };

export type Audit = (entry: AuditEntry) => void;

/**
 * The returned function never throws, because a full disk must not keep a job from being stopped or its end from being
 * reported. On a full disk, entries use the journal's reserved space, or else wait in memory until there is room.
 */
export function openAudit(paths: Pick<StatePaths, "audit">, rotation = ROTATION): Audit {
  const unwritten: string[] = [];
  let retry: NodeJS.Timeout | undefined;
  let file: string | undefined;
  function write(): void {
    try {
      for (; unwritten[0]; unwritten.shift()) {
        // No process starts the next file until this one is full.
        if (!file || !hasRoom(file, rotation)) file = currentFile(paths.audit, rotation);
        appendFileSync(file, unwritten[0], { mode: 0o600 });
      }
      clearInterval(retry);
      retry = undefined;
    } catch (error) {
      if (retry) return;
      log.error(`Can't write the audit log: ${messageOf(error)}. Its entries wait.`);
      retry = setInterval(write, RETRY_MS).unref();
      if (codeOf(error) === "ENOSPC" && releasePiece(dirname(paths.audit))) write();
    }
  }
  return (entry) => {
    if (unwritten.length < MAX_UNWRITTEN) unwritten.push(`${JSON.stringify({ time: isoTime(), ...entry }, shorten)}\n`);
    write();
  };
}

/** Oldest first. */
export const auditFiles = (folder: string) => numbersIn(folder).map((number) => fileOf(folder, number));

const hasRoom = (file: string, { fileBytes }: typeof ROTATION) =>
  (statSync(file, { throwIfNoEntry: false })?.size ?? fileBytes) < fileBytes;

function currentFile(folder: string, rotation: typeof ROTATION): string {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const numbers = numbersIn(folder);
  const last = numbers.at(-1) ?? 1;
  const size = statSync(fileOf(folder, last), { throwIfNoEntry: false })?.size ?? 0;
  if (size < rotation.fileBytes) return fileOf(folder, last);
  if (dropOld(folder, numbers, rotation) >= rotation.fullAt + rotation.files) throw new Error("it is full");
  return fileOf(folder, last + 1);
}

/** Removes old files, but keeps the newest `files - 1`, which leaves room for a new one. Returns how many are left. */
function dropOld(folder: string, numbers: number[], { files, keptMs }: typeof ROTATION): number {
  const isOld = (file: string) =>
    Date.now() - Math.floor(statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0) >= keptMs;
  const old = numbers
    .slice(0, 1 - files)
    .map((number) => fileOf(folder, number))
    .filter(isOld);
  for (const file of old) rmSync(file, { force: true });
  return numbers.length - old.length;
}

/** Returns why no job may start if the log has no room to record one, and otherwise undefined. */
export function auditTrouble({ audit: folder }: Pick<StatePaths, "audit">, rotation = ROTATION): string | undefined {
  const numbers = existsSync(folder) ? numbersIn(folder) : [];
  if (numbers.length < rotation.fullAt || dropOld(folder, numbers, rotation) < rotation.fullAt) return undefined;
  return `The machine's audit log is full of recent entries. Its owner can look at them, and move files out of ${folder}.`;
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
