import type { Output } from "../../common/gen/farhand/v1/job_pb.ts";
import { EXCERPT_END_BYTES } from "../../common/limits.ts";
import { Problem } from "../../common/problem.ts";
import type { Journal } from "../jobs/journal.ts";
import { SpoolReader } from "../jobs/spool.ts";

/** A page of another command's output, byte for byte. */
export function outputPage(journal: Journal, spool: string, { jobId, offset, length }: Output): Uint8Array {
  const printed = journal.find(jobId)?.outputSize ?? 0;
  const output = new SpoolReader(spool, jobId);
  if (output.size < printed) throw new Problem(`The machine no longer has the output of ${jobId}.`);
  if (offset > output.size) throw new Problem(`The output of ${jobId} is only ${output.size} bytes long.`);
  const page = output.read(Number(offset), Math.min(length || EXCERPT_END_BYTES, EXCERPT_END_BYTES));
  if (page.offset > offset) {
    throw new Problem(`That part of the output was dropped to save space. It resumes at offset ${page.offset}.`);
  }
  return page.data;
}
