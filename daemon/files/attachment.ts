import { closeSync, fstatSync, fsyncSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Attach } from "../../common/gen/farhand/v1/job_pb.ts";
import { Problem } from "../../common/problem.ts";

/**
 * Adds one piece to an attached file, and returns the file's path. No job can write in `folder`, so it can't contain a
 * planted link.
 */
export function writeAttachment(folder: string, { name, offset, data }: Attach): string {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const path = join(folder, name);
  const file = openSync(path, offset === 0 ? "w" : "a", 0o600);
  try {
    if (fstatSync(file).size !== offset) throw new Problem(`The machine lacks the earlier pieces of ${name}.`);
    writeFileSync(file, data);
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
  return path;
}
