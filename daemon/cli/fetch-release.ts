import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { filesFor, MANIFEST_PATH, type Manifest, manifestSchema, PACKAGE_PATH } from "../../common/daemon-package.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { download, type Source } from "../link/download.ts";
import { releasesOf } from "../service/launcher.ts";
import { unpack } from "./unpack.ts";

const MAX_MANIFEST_BYTES = 1024 * 1024;
const MAX_PACKAGE_BYTES = 256 * 1024 * 1024;

const sha256 = (content: string | Uint8Array) => createHash("sha256").update(content).digest("hex");

export const isOlder = (version: string, other: string) => version.localeCompare(other, "en", { numeric: true }) < 0;

export async function fetchManifest(source: Source): Promise<Manifest> {
  const text = String(await download(source, MANIFEST_PATH, MAX_MANIFEST_BYTES));
  try {
    return manifestSchema.parse(JSON.parse(text));
  } catch {
    throw new Problem("The brain's list of the daemon's files is damaged.", "Install Farhand there again.");
  }
}

export function requireNewEnoughNode({ release, oldestNode }: Manifest): void {
  if (!isOlder(process.versions.node, oldestNode)) return;
  throw new Problem(
    `Farhand ${release} needs Node ${oldestNode} or later, and this is ${process.versions.node} (${process.execPath}).`,
    "Install a newer one from https://nodejs.org and try again.",
  );
}

/** Puts this system's package into a folder of its own, if every file matches the manifest. Returns the folder. */
export async function fetchRelease(
  paths: StatePaths,
  source: Source,
  manifest: Manifest,
  system = `${process.platform}-${process.arch}`,
): Promise<string> {
  const files = filesFor(manifest, system);
  if (!files) {
    throw new Problem(
      `The brain has no daemon for ${system}.`,
      "Install Farhand here from its git URL, which needs a compiler on this system, and run `farhand-daemon pair`.",
    );
  }
  const root = join(releasesOf(paths), sha256(JSON.stringify(files)).slice(0, 16));
  if (existsSync(root)) return root;

  const joined = await download(source, PACKAGE_PATH + system, MAX_PACKAGE_BYTES);
  let end = 0;
  const contents = files.map((file): [string, Buffer] => {
    end += file.size;
    const content = joined.subarray(end - file.size, end);
    if (sha256(content) === file.sha256) return [file.path, content];
    throw new Problem(
      `The brain's ${file.path} has the wrong checksum.`,
      "If the brain was being upgraded, try again. Otherwise install Farhand there again.",
    );
  });
  try {
    unpack(root, contents);
  } catch (error) {
    throw new Problem(
      `Can't unpack the daemon into ${releasesOf(paths)}: ${messageOf(error)}.`,
      "That folder needs room, and you must be able to write to it and run programs from it.",
    );
  }
  return root;
}
