/** Keeps what later jobs need in order to mask a clone's values, when they can no longer see the owner's checkout. */
import { existsSync, readFileSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { equals, fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { type Prepared, PreparedSchema } from "../../common/gen/farhand/v1/folder_pb.ts";
import { storedFiles } from "../folders/stored-files.ts";
import { cloneRecordOf, recordClone } from "../policy/clone-record.ts";
import { contains } from "../policy/real-path.ts";
import type { CredentialSources } from "../secrets/hidden-values.ts";

/**
 * Masks the folder program's stored result too. The program sends it again when the task is sent back, and by then the
 * keeper may no longer know a value.
 */
export function storeMaskedQuotes(own: string, { rules, skills, ignored }: Prepared): void {
  const file = storedFiles(own).prepared;
  const stored = fromJsonString(PreparedSchema, readFileSync(file, "utf8"), { ignoreUnknownFields: true });
  const masked = { ...stored, rules, skills, ignored };
  if (equals(PreparedSchema, stored, masked)) return;
  // Keep the file's timestamps, which record when the clone was ready.
  const { atimeMs, mtimeMs } = statSync(file);
  writePrivateFile(file, toJsonString(PreparedSchema, masked));
  utimesSync(file, atimeMs / 1000, mtimeMs / 1000);
}

/** `sources` must come from a job that could see the workspaces. */
export function recordOriginal(
  { state, own }: { state: string; own: string },
  original: string,
  committedOnly: boolean,
  sources: CredentialSources,
): void {
  if (!existsSync(join(original, ".git"))) return;
  const inside = (paths: string[]) => paths.filter((path) => contains(original, path));
  recordClone(state, own, {
    original,
    committedOnly: cloneRecordOf(state, own)?.committedOnly ?? committedOnly,
    hiddenFiles: inside(sources.hiddenFiles),
    repositories: inside(sources.repositories),
  });
}
