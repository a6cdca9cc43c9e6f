import { stripVTControlCharacters } from "node:util";
import type { Job } from "../machines/jobs.ts";
import { storedPieces } from "../machines/output.ts";

/** Describes a job to a model. This is where its output is decoded from bytes to text. */

const END_SHOWS = { head: 2000, tail: 6000 };
const OVERDUE_SHOWS = { head: 0, tail: 2000 };

const decoder = new TextDecoder();
const isContinuation = (byte: number | undefined) => byte !== undefined && (byte & 0xc0) === 0x80;

/** The text as a terminal would show it: with no colour codes, and only the last state of a line that was redrawn. */
function cleanText(bytes: Uint8Array): string {
  return stripVTControlCharacters(decoder.decode(bytes))
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n")
    .replace(/[^\P{Cc}\n\t]/gu, "")
    .trimEnd();
}

function outputText(job: Job, shows: { head: number; tail: number }): string {
  const pieces = storedPieces(job);
  const first = pieces[0]?.data ?? new Uint8Array();
  const last = pieces.at(-1)?.data ?? first;
  if (pieces.length === 1 && first.length <= shows.head + shows.tail) return cleanText(first) || "(no output)";

  let headEnd = Math.min(shows.head, first.length);
  let tailStart = Math.max(0, last.length - shows.tail);
  for (let moved = 0; moved < 3 && headEnd > 0 && isContinuation(first[headEnd]); moved++) headEnd--;
  for (let moved = 0; moved < 3 && isContinuation(last[tailStart]); moved++) tailStart++;
  const left = job.outputSize - headEnd - (last.length - tailStart);
  const gap = `[${left} bytes left out of the output, from offset ${headEnd}.]`;
  return [cleanText(first.subarray(0, headEnd)), gap, cleanText(last.subarray(tailStart))].filter(Boolean).join("\n");
}

const named = ({ id, summary }: Job) => `Job ${id} \`${summary.length > 60 ? `${summary.slice(0, 59)}…` : summary}\``;

function endWords({ state, exitCode }: Job): string {
  if (state === "exited") return `exited with code ${exitCode}`;
  if (state === "lost") return "was lost: it may or may not have run, so check its effects before you repeat it";
  if (state === "failed") return "failed to start";
  return state === "expired" ? "expired without running" : `was ${state}`;
}

export function commandEndText(job: Job): string {
  const header = `[${named(job)} ${endWords(job)}${job.reason ? `. ${job.reason}` : ""}]`;
  return job.startedAt === null && job.outputSize === 0 ? header : `${header}\n${outputText(job, END_SHOWS)}`;
}

export function overdueText(job: Job, elapsedMs: number): string {
  const advice = "Call nothing to go on waiting, or stop it. A pty job may be waiting for you to type something.";
  return `[${named(job)} is still running after ${Math.round(elapsedMs / 1000)} s. ${advice}]\n${outputText(job, OVERDUE_SHOWS)}`;
}

export const cuedText = (job: Job) =>
  `[${named(job)} has printed what you waited for, and goes on in the background.]\n${outputText(job, OVERDUE_SHOWS)}`;

/** The tool result of any job but a command. A file's text is left as it is, because edits must match it. */
export function resultText(job: Job): string {
  if (job.state === "failed" && job.reason) return job.reason;
  if (job.state !== "exited") return `The ${job.kind} ${endWords(job)}. ${job.reason ?? ""}`.trimEnd();
  const bytes = Buffer.concat(storedPieces(job).map(({ data }) => data));
  const text = job.kind === "output" ? cleanText(bytes) : decoder.decode(bytes);
  return [text, job.reason && `[${job.reason}]`].filter(Boolean).join("\n") || "(empty)";
}
