/** Files that no patch has, shown as they are on the disk: a clone's ignored products, and a scratch folder's files. */
import { closeSync, openSync, readlinkSync, readSync } from "node:fs";
import { Review_Status } from "../../../common/gen/farhand/v1/review_pb.ts";
import { isReadable } from "../checkpoint.ts";
import { fileAt } from "../copy.ts";
import { type Name, pathOf } from "../file-names.ts";
import { type Entry, entryOf } from "./entry.ts";
import { forEachLine, type Line, linesFor } from "./lines.ts";

/** A file is read whole to count its lines, so files larger than this are only listed. */
const MAX_SHOWN_BYTES = 8 * 2 ** 20;
/** How far to look for a zero byte, which marks a binary file. Git uses the same limit. */
const SNIFFED_BYTES = 8000;

export async function newFile(name: Name, [folder, inFolder]: [string, Name], remarks: string[], isHidden: boolean) {
  const stats = fileAt(folder, inFolder);
  const newMode = stats?.isSymbolicLink() ? "120000" : (stats?.mode ?? 0) & 0o100 ? "100755" : "100644";
  const entry: Entry = entryOf(name, { status: Review_Status.ADDED, newMode, remarks });
  const { file } = entry;
  const path = pathOf(folder, inFolder);
  async function eachLine(visit: (line: Line) => void) {
    if (!stats?.isSymbolicLink()) return forEachLine(path, {}, visit);
    for (const text of readlinkSync(path, "latin1").split("\n")) visit({ text, bytes: text.length });
  }

  if (isHidden) file.remarks.push("Its name is hidden by the machine's policy, so its content isn't shown.");
  else if (!stats || !isReadable(folder, inFolder)) file.remarks.push("It can't be read.");
  else if (stats.size > MAX_SHOWN_BYTES) file.remarks.push(`It has ${stats.size} bytes, which is too large to show.`);
  else if (stats.isFile() && startOf(path).includes(0)) file.isBinary = true;
  else {
    await eachLine((line) => {
      file.added++;
      file.lineCount += linesFor(line);
    });
    entry.bytes = stats.size;
    entry.read = (page) => {
      page.beginHunk(0, 1);
      return eachLine((line) => page.add("+", line));
    };
  }
  return entry;
}

function startOf(path: string | Buffer): Buffer {
  const [file, start] = [openSync(path, "r"), Buffer.alloc(SNIFFED_BYTES)];
  try {
    return start.subarray(0, readSync(file, start));
  } finally {
    closeSync(file);
  }
}
