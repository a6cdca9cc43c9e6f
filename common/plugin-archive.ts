/** A plugin's files travel and are stored as a gzipped tar archive. */
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import { extract, pack } from "tar-stream";
import { codeOf, messageOf, Problem } from "./problem.ts";

/** Kept under the 16 MiB of input that a command on a machine accepts. */
export const MAX_ARCHIVE_BYTES = 15 * 2 ** 20;
export const MAX_UNPACKED_BYTES = 64 * 2 ** 20;
export const MAX_PLUGIN_FILES = 5000;

export interface PluginFile {
  bytes: Buffer;
  isExecutable: boolean;
}
/** By path, with forward slashes. */
export type PluginFiles = Map<string, PluginFile>;

export const tooLarge = () =>
  new Problem(
    `The plugin is too large. It may have ${MAX_PLUGIN_FILES} files and ${MAX_UNPACKED_BYTES / 2 ** 20} MiB, or ${MAX_ARCHIVE_BYTES / 2 ** 20} MiB when compressed.`,
  );

export const sortedFiles = (files: PluginFiles) => [...files].sort(([one], [other]) => (one < other ? -1 : 1));

export async function packFiles(files: PluginFiles): Promise<Buffer> {
  const tar = pack();
  const packed = buffer(tar);
  for (const [name, { bytes, isExecutable }] of sortedFiles(files))
    tar.entry({ name, mode: isExecutable ? 0o755 : 0o644, mtime: new Date(Date.UTC(2000, 0)) }, bytes);
  tar.finalize();
  const archive = await promisify(gzip)(await packed);
  if (archive.length > MAX_ARCHIVE_BYTES) throw tooLarge();
  return archive;
}

/** Refuses links, and paths that would lead out of the folder that the archive is unpacked in. */
export async function unpackFiles(archive: Uint8Array): Promise<PluginFiles> {
  const files: PluginFiles = new Map();
  try {
    const tar = extract();
    tar.end(await promisify(gunzip)(archive, { maxOutputLength: MAX_UNPACKED_BYTES + 2048 * MAX_PLUGIN_FILES }));
    for await (const entry of tar) {
      const [{ name, type, mode = 0 }, bytes] = [entry.header, await buffer(entry)];
      if (type === "directory") continue;
      const path = name.replace(/^\.\//, "");
      if (type !== "file") throw new Problem(`The plugin's ${path} is a link or a device. Put a plain file there.`);
      if (/(^|\/)\.{0,2}(\/|$)|[\\\p{Cc}]/u.test(path)) throw new Problem(`A plugin can't have the path ${path}.`);
      if (files.set(path, { bytes, isExecutable: (mode & 0o100) !== 0 }).size > MAX_PLUGIN_FILES) throw tooLarge();
    }
  } catch (error) {
    if (error instanceof Problem) throw error;
    if (codeOf(error) === "ERR_BUFFER_TOO_LARGE") throw tooLarge();
    throw new Problem(`The plugin's archive can't be read: ${messageOf(error)}.`);
  }
  return files;
}
