/** Masks what the folder program quotes from a project for its Worker: commit subjects, names, rules and skills. */
import { fromJsonString } from "@bufbuild/protobuf";
import { type Prepared, PreparedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { messageOf } from "../../common/problem.ts";
import { fittedResult } from "../folders/fitted-result.ts";
import type { FilterMaker, TextMask } from "./masking.ts";

/** A result is far smaller than this. Only an error message from git can be so long. */
const MAX_HELD_BYTES = 2 ** 20;

/** Buffers the output of a `prepare` job, and masks it when the job ends. */
export function maskedResult(masking: Promise<TextMask>): FilterMaker {
  // A failure is reported when the mask is needed.
  masking.catch(() => {});
  return (emit) => {
    let held = Buffer.alloc(0);
    return {
      push(data) {
        if (held.length < MAX_HELD_BYTES) held = Buffer.concat([held, data]);
      },
      async end() {
        const unmaskable = (error: unknown) => Buffer.from(`${messageOf(error)}\n`);
        emit(await masking.then((mask) => maskedOutput(held, mask), unmaskable));
        return [];
      },
    };
  };
}

function maskedOutput(output: Buffer, mask: TextMask): Buffer {
  try {
    const prepared = fromJsonString(PreparedSchema, output.toString());
    if (mask.lacksHistory && prepared.bearings?.git) prepared.bearings.git.commits = [];
    maskQuotes(prepared, (text) => mask(Buffer.from(text)).toString());
    return Buffer.from(`${fittedResult(prepared)}\n`);
  } catch {
    // The output is an error message instead of a result.
    return mask(output);
  }
}

/** Paths are not masked. Later jobs start in them, and a hidden file may well contain the project's path. */
function maskQuotes(prepared: Prepared, mask: (text: string) => string): void {
  const { entries, topEntries, hidden, git } = prepared.bearings ?? {};
  prepared.notes = prepared.notes.map(mask);
  prepared.ignored = prepared.ignored.map(mask);
  for (const rules of prepared.rules) rules.text = mask(rules.text);
  for (const skill of prepared.skills) [skill.name, skill.description] = [mask(skill.name), mask(skill.description)];
  for (const list of [entries, topEntries, hidden, git?.changes, git?.ownersChanges])
    if (list) list.items = list.items.map(mask);
  if (git)
    [git.branch, git.ownersBranch, git.commits] = [mask(git.branch), mask(git.ownersBranch), git.commits.map(mask)];
}
