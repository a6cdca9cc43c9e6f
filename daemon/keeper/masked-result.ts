/** Masks what the folder program quotes from a project for its Worker: commit subjects, names, rules and skills. */
import { fromJsonString } from "@bufbuild/protobuf";
import { type Prepared, PreparedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { messageOf } from "../../common/problem.ts";
import { fittedResult } from "../folders/fitted-result.ts";
import type { FilterMaker, TextMask } from "./masking.ts";

/** A result is far smaller. Only a complaint of git's can be this long. */
const MAX_HELD_BYTES = 2 ** 20;

/** Holds back the output of preparing until it has ended. */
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
    // It is no result, but says why there is none.
    return mask(output);
  }
}

/** Paths are left whole. Later jobs start there, and a hidden file may well hold the project's path. */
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
