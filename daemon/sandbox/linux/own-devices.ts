/**
 * A job of root's owns the machine's /dev/null and the like, and could change their modes for everyone. So it gets
 * devices with the same numbers that belong to someone else.
 */
import { spawnSync } from "node:child_process";
import { chownSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Tools } from "./tools.ts";

/** Those that bubblewrap's `--dev` takes from the machine. */
const DEVICES = ["null", "zero", "full", "random", "urandom", "tty"];
const NOBODY = 65534;
const TIMEOUT_MS = 10_000;

/** Makes them in the keeper's `folder`, and gives bubblewrap's arguments for them. */
export function ownDevices({ bwrap, sh }: Tools, folder: string): string[] {
  if (process.getuid?.() !== 0) return [];
  const own = join(folder, "devices");
  const args = DEVICES.flatMap((name) => ["--dev-bind", join(own, name), `/dev/${name}`]);
  const options = { timeout: TIMEOUT_MS, stdio: "ignore" } as const;
  try {
    mkdirSync(own, { recursive: true });
    spawnSync("cp", ["-a", ...DEVICES.map((name) => `/dev/${name}`), own], options);
    for (const name of DEVICES) chownSync(join(own, name), NOBODY, NOBODY);
  } catch {
    // Root of a rootless container can't make a device, and doesn't own the machine's either.
    return [];
  }
  // A disk that is mounted with "nodev" opens no device, and bubblewrap before 0.5 can't cover /dev/tty.
  const trial = ["--unshare-user", "--ro-bind", "/", "/", "--dev", "/dev", ...args, sh, "-c", ": >/dev/null"];
  return spawnSync(bwrap, trial, options).status === 0 ? args : [];
}
