import { toJsonString } from "@bufbuild/protobuf";
import { type Prepared, PreparedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { EXCERPT_END_BYTES } from "../../common/limits.ts";
import { Problem } from "../../common/problem.ts";

/** The longest job output that the brain keeps without cutting it. */
const MAX_RESULT_BYTES = 2 * EXCERPT_END_BYTES - 1;
const MAX_NOTES = 20;

/** The result of preparing, as JSON. The project's rules are shortened until it fits. */
export function fittedResult(result: Prepared): string {
  const json = toJsonString(PreparedSchema, { ...result, notes: result.notes.slice(0, MAX_NOTES) });
  if (Buffer.byteLength(json) <= MAX_RESULT_BYTES) return json;
  if (result.rules.every(({ text }) => !text))
    throw new Problem("The project has too many repositories in it to describe.");
  return fittedResult({
    ...result,
    rules: result.rules.map((rules) => ({ ...rules, text: rules.text.slice(0, rules.text.length / 2), isCut: true })),
  });
}
