/**
 * A job that runs as root owns the machine's /dev/null and similar devices, and could change their modes for everyone.
 * So it gets copies of those devices that belong to another user.
 */
import { execFile } from "node:child_process";
import { chownSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Tools } from "./tools.ts";

/** The devices that bubblewrap's `--dev` takes from the machine. */
const DEVICES = ["null", "zero", "full", "random", "urandom", "tty"];
const NOBODY = 65534;
const TIMEOUT_MS = 10_000;

/** Creates the devices in the keeper's `folder`, and returns bubblewrap's arguments for them. */
export async function ownDevices({ bwrap, sh }: Tools, folder: string): Promise<string[]> {
  if (process.getuid?.() !== 0) return [];
  const own = join(folder, "devices");
  const args = DEVICES.flatMap((name) => ["--dev-bind", join(own, name), `/dev/${name}`]);
  const succeeds = (program: string, args: string[]) =>
    promisify(execFile)(program, args, { timeout: TIMEOUT_MS }).then(
      () => true,
      () => false,
    );
  try {
    mkdirSync(own, { recursive: true });
    await succeeds("cp", ["-a", ...DEVICES.map((name) => `/dev/${name}`), own]);
    for (const name of DEVICES) chownSync(join(own, name), NOBODY, NOBODY);
  } catch {
    // Root of a rootless container can't make a device, and doesn't own the machine's either.
    return [];
  }
  // A disk that is mounted with "nodev" opens no device, and bubblewrap before 0.5 can't cover /dev/tty.
  const trial = ["--unshare-user", "--ro-bind", "/", "/", "--dev", "/dev", ...args, sh, "-c", ": >/dev/null"];
  return (await succeeds(bwrap, trial)) ? args : [];
}
