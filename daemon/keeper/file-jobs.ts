/** Reads, writes and edits. The keeper does them itself, within the view that a command of the same job would get. */

import { type Edit, JobState, type Read, type Write } from "../../common/gen/farhand/v1/job_pb.ts";
import { editFile } from "../files/edit.ts";
import { readPage, readWhole } from "../files/read.ts";
import { loadFile } from "../files/regular-file.ts";
import type { Sighting } from "../files/sightings.ts";
import { writeFile } from "../files/write.ts";
import type { JobEnd } from "../jobs/journal.ts";
import type { SpoolWriter } from "../jobs/spool.ts";
import type { PermittedFile } from "../sandbox/file-access.ts";
import { Denial } from "../sandbox/file-access.ts";
import { MASKED_NOTE } from "../secrets/output-mask.ts";

type FileOperation = { case: "read"; value: Read } | { case: "write"; value: Write } | { case: "edit"; value: Edit };

const DONE = { state: JobState.EXITED, exitCode: 0 };

interface Checks {
  sighting: Sighting;
  mask(bytes: Buffer): Buffer;
  requireNoNewMask(written: string, replaced: () => string): void;
}

/** Synchronous, so that no other file job can run between checking a file and changing it. */
export function doFileJob(operation: FileOperation, file: PermittedFile, output: SpoolWriter, checks: Checks): JobEnd {
  const { path, location } = file;
  const { sighting, requireNoNewMask } = checks;
  // In a clone the file is not where the job sees it, and messages must use the job's name for it.
  const renamed = (message: string) => message.replaceAll(location, () => path);
  try {
    if (operation.case === "read") return read(operation.value, location, output, checks);
    if (operation.case === "edit") requireNoNewMask(operation.value.newText, () => operation.value.oldText);
    else requireNoNewMask(operation.value.content, () => loadFile(location)?.bytes.toString() ?? "");
    const message =
      operation.case === "write"
        ? writeFile(location, operation.value.content, sighting)
        : editFile(location, operation.value.oldText, operation.value.newText, sighting, checks.mask);
    output.write(Buffer.from(renamed(message)));
    return DONE;
  } catch (error) {
    if (error instanceof Error) error.message = renamed(error.message);
    throw error;
  }
}

/** If output was lost, the read fails and the file is not recorded as seen. */
function read(
  { wholeUpTo, ...wanted }: Read,
  location: string,
  output: SpoolWriter,
  { sighting, mask }: Checks,
): JobEnd {
  let loaded: Uint8Array | undefined;
  const record = (bytes: Uint8Array) => {
    loaded = bytes;
  };
  try {
    const bytes = wholeUpTo ? readWhole(location, wholeUpTo) : readPage(location, wanted, { record });
    const shown = mask(bytes);
    if (wholeUpTo && shown !== bytes)
      throw new Denial(`${location} holds a value from a hidden file, so it can't leave the machine whole.`);
    output.write(shown);
    return output.warning ? { state: JobState.FAILED } : { ...DONE, reason: shown === bytes ? "" : MASKED_NOTE };
  } finally {
    if (loaded && !output.warning) sighting.record(loaded);
  }
}
