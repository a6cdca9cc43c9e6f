/** What a job gives a program. A model reads a summary, but a program needs the data as it is. */
import type { Job } from "../../machines/jobs.ts";
import { storedPieces } from "../../machines/output.ts";
import { commandEndText, resultText } from "../job-text.ts";
import type { Settlement } from "./inputs.ts";

const NUMBERED = /^\d+→/;
const NEXT_PAGE = /^\[lines \d+-\d+ of \d+; continue with line=(\d+)\]$/;
const CUT_LINE = /^\[line \d+ is cut after /;

export const isStoredWhole = (job: Job) => storedPieces(job).length === 1;

/** Without `whole`, the output of a long command has only the two ends that the brain keeps. */
export function commandValue(job: Job, whole?: Buffer) {
  const [head = "", tail] = (whole ? [whole] : storedPieces(job).map(({ data }) => Buffer.from(data))).map(String);
  return {
    exitCode: job.exitCode ?? undefined,
    output: tail === undefined ? head : `${head}\n[Part of the output is left out.]\n${tail}`,
    job: job.id,
    truncated: tail !== undefined || undefined,
    note: job.reason ?? undefined,
  };
}

export function settlementOf(job: Job): Settlement {
  if (job.state !== "exited") return { error: job.kind === "command" ? commandEndText(job) : resultText(job) };
  if (job.kind === "command") return { value: commandValue(job) };
  return job.kind === "read" ? pageOf(job) : { value: resultText(job) };
}

/** A file's lines are numbered, so they can't be taken for the machine's remarks. A folder's entries are not. */
function pageOf(job: Job): Settlement {
  const page = Buffer.concat(storedPieces(job).map(({ data }) => data)).toString();
  const lines = page === "[empty]" ? [] : page.split(/(?<=\n)/);
  const next = NEXT_PAGE.exec(lines.at(-1) ?? "")?.[1];
  if (next) lines.pop();
  if (lines.some((line) => CUT_LINE.test(line)))
    return { error: `${job.summary} has a line that is too long for read. Use a command such as cat.` };
  return { value: { text: lines.map((line) => line.replace(NUMBERED, "")).join(""), next: next && Number(next) } };
}
