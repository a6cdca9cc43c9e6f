import type { Output } from "../../common/gen/farhand/v1/job_pb.ts";
import { EXCERPT_END_BYTES } from "../../common/limits.ts";
import { Problem } from "../../common/problem.ts";
import type { Journal } from "../jobs/journal.ts";
import { SpoolReader } from "../jobs/spool.ts";

const SCAN_BYTES = 1024 * 1024;
/** How much of a line is shown on each side of a match. */
const REACH_BYTES = 200;

/** A page of another command's output, byte for byte. */
export function outputPage(journal: Journal, spool: string, { jobId, offset, length, search }: Output): Uint8Array {
  const printed = journal.find(jobId)?.outputSize ?? 0;
  const output = new SpoolReader(spool, jobId);
  if (output.size < printed) throw new Problem(`The machine no longer has the output of ${jobId}.`);
  if (offset > output.size) throw new Problem(`The output of ${jobId} is only ${output.size} bytes long.`);
  const most = Math.min(length || EXCERPT_END_BYTES, EXCERPT_END_BYTES);
  if (search) return matchingLines(output, Number(offset), Buffer.from(search).subarray(0, REACH_BYTES), most);
  const page = output.read(Number(offset), most);
  if (page.offset > offset) {
    throw new Problem(`That part of the output was dropped to save space. It resumes at offset ${page.offset}.`);
  }
  return page.data;
}

/** Decodes the output as Latin-1, so that character offsets equal byte offsets. */
function matchingLines(output: SpoolReader, from: number, search: Buffer, most: number): Uint8Array {
  const folded = (bytes: Uint8Array) => Buffer.from(bytes).toString("latin1").toLowerCase();
  const wanted = folded(search);
  let found = "";
  for (let next = from; next < output.size; ) {
    const { offset, data } = output.read(next, SCAN_BYTES + 2 * REACH_BYTES);
    const [text, lower] = [Buffer.from(data).toString("latin1"), folded(data)];
    let end = 0;
    for (let at = lower.indexOf(wanted); at >= 0 && at < SCAN_BYTES; at = lower.indexOf(wanted, end)) {
      const start = Math.max(text.lastIndexOf("\n", at) + 1, at - REACH_BYTES);
      const lineEnd = text.indexOf("\n", at + wanted.length);
      end = Math.min(lineEnd < 0 ? text.length : lineEnd, at + wanted.length + REACH_BYTES);
      if (found.length + 4 * REACH_BYTES > most)
        return Buffer.from(`${found}[More from offset ${offset + start}.]`, "latin1");
      found += `${offset + Math.min(start, at)}: ${text.slice(Math.min(start, at), end)}\n`;
    }
    next = offset + Math.max(1, end, Math.min(data.length, SCAN_BYTES));
  }
  return Buffer.from(found || "No line holds that.", "latin1");
}
