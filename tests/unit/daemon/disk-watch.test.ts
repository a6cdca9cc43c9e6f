import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, rmSync, writeFileSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { DiskWatch } from "../../../daemon/limits/disk-watch.ts";
import { limitsOf, MB } from "../../../daemon/limits/limits.ts";
import { isRoot } from "../../support/real-parts.ts";

/** A real disk of 40 MB, of which jobs must leave 2 MB. This process plays the job. */
async function smallDisk() {
  const folder = mkdtempSync(join(tmpdir(), "farhand-disk-"));
  const line = 'mount -t tmpfs -o size=40m small "$0" && echo && exec cat';
  const holder = spawn("unshare", ["--mount", "--propagation", "private", "sh", "-c", line, folder]);
  onTestFinished(() => {
    holder.kill();
    rmSync(folder, { recursive: true });
  });
  await once(holder.stdout, "data");
  const disk = `/proc/${holder.pid}/root${folder}`;
  const file = openSync(join(disk, "written"), "w");
  onTestFinished(() => closeSync(file));
  const write = (bytes) => writeSync(file, Buffer.alloc(bytes));
  return { disk, write, startWatch: () => new DiskWatch([disk], { line: "", cwd: disk }) };
}

describe.runIf(process.platform === "linux" && isRoot("mount a small disk"))("the watch on a disk", () => {
  test("stops a job that takes the last of the room while it is being measured", async () => {
    const { write, startWatch } = await smallDisk();
    const watch = startWatch();
    write(20 * MB);
    await watch.check(limitsOf({}), () => {
      write(19 * MB);
      return [process.pid];
    });
    expect(await watch.check(limitsOf({}), () => [process.pid])).toMatchObject({ freeBytes: MB });
  });

  test("stops a job whose writer had ended, and wasn't yet in its parent's counters, at the first look", async () => {
    const { write, startWatch } = await smallDisk();
    const watch = startWatch();
    write(39 * MB);
    expect(await watch.check(limitsOf({}), () => [])).toBeUndefined();
    expect(await watch.check(limitsOf({}), () => [process.pid])).toMatchObject({ freeBytes: MB });
  });

  test("lets a job as small as a commit run on a disk that another has filled", async () => {
    const { disk, write, startWatch } = await smallDisk();
    writeFileSync(join(disk, "others"), Buffer.alloc(39.75 * MB));
    const watch = startWatch();
    write(0.25 * MB);
    expect(await watch.check(limitsOf({}), () => [process.pid])).toBeUndefined();
  });
});
