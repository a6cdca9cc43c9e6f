import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";

/** The output of a job that hasn't yet started will meet a full disk. Linux only. */
export function fillDiskFor(machine, jobId) {
  const spool = join(machine.home, "daemon/spool", Buffer.from(jobId).toString("hex"));
  mkdirSync(spool);
  symlinkSync("/dev/full", join(spool, "0"));
}
