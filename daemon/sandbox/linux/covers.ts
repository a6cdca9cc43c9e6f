/**
 * Adds mounts to a sandbox that bubblewrap has finished and that has run nothing yet. bubblewrap reads the whole mount
 * table again for each mount that it makes. `mount --all` doesn't, so it makes thousands in the time of a hundred.
 */
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { COVER_FILES, type MountPlan } from "./mounts.ts";
import type { Tools } from "./tools.ts";

const TIMEOUT_MS = 30_000;
const MAX_COMPLAINT_LENGTH = 500;

export interface CoverSetting {
  tools: Tools;
  /** Starts a command line that goes on as root of the scope's user namespace, which encloses the sandbox's. */
  entrance: string[];
  /** The keeper's folder that the plan shows at `COVER_FILES`. */
  folder: string;
}

/** A link that a running job swaps in leads nowhere but into this sandbox, and the mount check then refuses it. */
export async function mountCovers(pid: number, { covers }: MountPlan, setting: CoverSetting): Promise<void> {
  if (covers.length === 0) return;
  const { tools, entrance, folder } = setting;
  const name = `${randomUUID()}.fstab`;
  // `mount` needs the sandbox's /proc, and so its process ids.
  const [file = "", ...args] = [
    ...[...entrance, tools.nsenter, "--target", String(pid), "--mount", "--pid", "--"],
    ...[tools.mount, "--all", "--no-mtab", "--no-canonicalize", "--internal-only", "--fstab", join(COVER_FILES, name)],
  ];
  await writeFile(join(folder, name), covers.map((fields) => `${fields.map(escaped).join(" ")}\n`).join(""));
  try {
    await new Promise<void>((resolve, reject) =>
      execFile(file, args, { cwd: "/", env: {}, timeout: TIMEOUT_MS }, (error, _output, complaint) =>
        error ? reject(new Error(complaint.slice(0, MAX_COMPLAINT_LENGTH).trim() || "mount didn't finish")) : resolve(),
      ),
    );
  } finally {
    await rm(join(folder, name), { force: true });
  }
}

/** A job chooses the names of files, and so part of the table. */
const escaped = (field: string) =>
  field.replace(/[^!-[\]-~\u0080-\uffff]/g, (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`);
