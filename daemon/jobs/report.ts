import { create } from "@bufbuild/protobuf";
import { type Report, ReportSchema } from "../../common/gen/farhand/v1/job_pb.ts";
import { EXCERPT_END_BYTES, ID_PATTERN } from "../../common/limits.ts";
import type { JobRecord } from "./journal.ts";
import type { SpoolReader } from "./spool.ts";

/** A job's status report. Open `output` after reading `record`, so that an ended job's excerpt is complete. */
export function reportOf(record: JobRecord, output?: SpoolReader): Report {
  return create(ReportSchema, {
    id: record.id,
    state: record.state,
    exitCode: record.exitCode ?? undefined,
    reason: record.reason,
    createdAt: BigInt(record.createdAt),
    scope: ID_PATTERN.test(record.scope) ? record.scope : "",
    summary: record.summary,
    cued: record.cued === 1,
    output: { size: BigInt(Math.max(record.outputSize, output?.size ?? 0)), ...(output && endsOf(output)) },
  });
}

function endsOf(output: SpoolReader) {
  const head = output.read(0, EXCERPT_END_BYTES).data;
  const tail = output.read(Math.max(head.length, output.size - EXCERPT_END_BYTES), EXCERPT_END_BYTES).data;
  return { head, tail };
}
