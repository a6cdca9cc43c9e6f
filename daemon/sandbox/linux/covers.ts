/**
 * Adds "covers", the mounts that hide or protect paths, to a sandbox that bubblewrap has built and that has run nothing
 * yet. bubblewrap rereads the whole mount table for each mount that it makes. `mount --all` doesn't, so it makes
 * thousands in the time that bubblewrap takes for a hundred.
 */

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { closeSync, constants, openSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onDisk } from "../../policy/raw-path.ts";
import { COVER_FILES, type MountPlan } from "./mounts.ts";
import type { Tools } from "./tools.ts";

const TIMEOUT_MS = 30_000;
const MAX_COMPLAINT_LENGTH = 500;
/** Linux's flag for a descriptor that only names a file. Node has no constant for it. */
const O_PATH = 0o10000000;

export interface CoverSetting {
  tools: Tools;
  /** A command prefix that runs the rest as root of the scope's user namespace, which encloses the sandbox's. */
  entrance: string[];
  /** The keeper's folder that the plan shows at `COVER_FILES`. */
  folder: string;
}

/**
 * If a running job swaps a path for a link, the link can only lead into this sandbox, and the mount check then refuses
 * it. `meanwhile` is called while `mount` works through the table, if there is one.
 */
export async function mountCovers(
  pid: number,
  { covers, links }: MountPlan,
  setting: CoverSetting,
  meanwhile?: () => void,
): Promise<void> {
  for (const link of links) await pinLink(pid, link, setting);
  if (covers.length === 0) return;
  const name = `${randomUUID()}.fstab`;
  const table = join(setting.folder, name);
  await writeFile(table, onDisk(covers.map((fields) => `${fields.map(escaped).join(" ")}\n`).join("")));
  try {
    const mounting = mountIn(pid, ["--all", "--fstab", join(COVER_FILES, name)], setting);
    await Promise.all([mounting, Promise.resolve().then(meanwhile)]);
  } finally {
    await rm(table, { force: true });
  }
}

/** `mount` follows a link that it is given by name, but not one that it is given as a descriptor. */
export async function pinLink(pid: number, path: string, setting: CoverSetting): Promise<void> {
  const link = openSync(onDisk(`/proc/${pid}/root${path}`), O_PATH | constants.O_NOFOLLOW);
  try {
    await mountIn(pid, ["--bind", "/proc/self/fd/3", "/proc/self/fd/3"], setting, [link]);
  } finally {
    closeSync(link);
  }
}

/** Runs `mount` in the sandbox whose first process is `pid`. It gets `descriptors` from number 3 on. */
export async function mountIn(
  pid: number,
  args: string[],
  { tools, entrance }: CoverSetting,
  descriptors: number[] = [],
) {
  // `mount` needs the sandbox's /proc, and so its process ids.
  const [file = "", ...rest] = [
    ...[...entrance, tools.nsenter, "--target", String(pid), "--mount", "--pid", "--"],
    ...[tools.mount, "--no-mtab", "--no-canonicalize", "--internal-only", ...args],
  ];
  const mount = spawn(file, rest, {
    cwd: "/",
    env: {},
    timeout: TIMEOUT_MS,
    stdio: ["ignore", "ignore", "pipe", ...descriptors],
  });
  const [complaint, [code]] = await Promise.all([mount.stderr ? text(mount.stderr) : "", once(mount, "close")]);
  if (code !== 0) throw new Error(complaint.slice(0, MAX_COMPLAINT_LENGTH).trim() || "mount didn't finish");
}

/** Escapes a field of the mount table. The fields hold file names, which a job can choose. */
const escaped = (field: string) =>
  field.replace(/[^!-[\]-~\u0080-\uffff]/g, (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`);
