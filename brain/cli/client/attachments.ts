import { createReadStream } from "node:fs";
import { basename } from "node:path";
import { buffer } from "node:stream/consumers";
import type { Client } from "../../../clients/typescript/client.ts";
import { MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS } from "../../../common/limits.ts";
import { codeOf, messageOf, Problem } from "../../../common/problem.ts";
import { readPipedInput } from "./piped-input.ts";

const STANDARD_INPUT = "-";
const PIPED_NAME = "stdin";

interface Attachment {
  name: string;
  bytes: Buffer;
}

/** Uploads the files and any piped input, and returns their ids. Nothing is uploaded unless all of them can be read. */
export async function attach(client: Client, paths: string[], say: (line: string) => void): Promise<string[]> {
  const named = [...new Set(paths)].filter((path) => path !== STANDARD_INPUT);
  requireFew(named.length);
  const all: Attachment[] = [];
  for (const path of named) all.push({ name: basename(path), bytes: withinLimit(path, await readFile(path)) });
  const piped = await readPipedInput({ most: MAX_ATTACHMENT_BYTES, isExpected: paths.includes(STANDARD_INPUT), say });
  if (piped.length > 0) all.push({ name: PIPED_NAME, bytes: withinLimit("The piped input", piped) });
  requireFew(all.length);

  const ids: string[] = [];
  for (const { name, bytes } of all)
    ids.push((await client.post<{ id: string }>("/v1/attachments", { name, data: bytes.toString("base64") })).id);
  return ids;
}

/** Reads at most one byte past the limit, so that a huge file or an endless device is refused quickly. */
function readFile(path: string): Promise<Buffer> {
  return buffer(createReadStream(path, { end: MAX_ATTACHMENT_BYTES })).catch((error) => {
    if (codeOf(error) === "EISDIR")
      throw new Problem(`Can't attach ${path}: it is a folder.`, "Name it with --folder, or attach an archive of it.");
    const cause = codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error);
    throw new Problem(`Can't attach ${path}: ${cause}.`, "Nothing was sent. Check the path.");
  });
}

function withinLimit(what: string, bytes: Buffer): Buffer {
  if (bytes.length <= MAX_ATTACHMENT_BYTES) return bytes;
  throw new Problem(
    `${what} is over ${MAX_ATTACHMENT_BYTES / 2 ** 20} MiB, the most that can be attached. Nothing was sent.`,
    "Attach a part of it, or put it in a workspace and give its path in the message.",
  );
}

function requireFew(count: number): void {
  if (count <= MAX_ATTACHMENTS) return;
  throw new Problem(
    `A message takes at most ${MAX_ATTACHMENTS} attachments, piped input included. Nothing was sent.`,
    "Attach an archive of the files.",
  );
}
