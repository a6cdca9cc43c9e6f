/** A machine whose workspace and FARHAND_HOME are on a real, small file system, which only its own processes see. */
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { mkdirSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { shellWord } from "../../common/shell-word.ts";
import { PROGRAMS, until } from "./programs.ts";
import { startLinked } from "./test-brain.ts";

/** Needs root. */
export async function startOnSmallDisk(megabytes: number, type: "tmpfs" | "ext4" = "tmpfs") {
  const holder = spawn("unshare", ["--mount", "--propagation", "private", "cat"], {
    stdio: ["pipe", "ignore", "inherit"],
  });
  onTestFinished(() => void holder.kill());
  await until(() => readlinkSync(`/proc/${holder.pid}/ns/mnt`) !== readlinkSync("/proc/self/ns/mnt"));
  const entering = ["--target", String(holder.pid), "--mount"];
  let disk = "";
  function install(root) {
    disk = join(root, "disk");
    const image = join(root, "disk.img");
    if (type === "ext4") execFileSync("mkfs.ext4", ["-q", "-b", "4096", image, `${megabytes}M`]);
    const source =
      type === "ext4" ? ["-o", "loop", image] : ["-t", "tmpfs", "-o", `size=${megabytes}m,nr_inodes=4000`, "small"];
    execFileSync("nsenter", [...entering, "mount", ...source, disk]);
    mkdirSync(`/proc/${holder.pid}/root${disk}/work`);
    const node = join(root, "node");
    writeFileSync(node, `#!/bin/sh\nexec nsenter ${entering.join(" ")} ${shellWord(process.execPath)} "$@"\n`, {
      mode: 0o755,
    });
    return { ...PROGRAMS, node };
  }
  const linked = await startLinked({ computer: { layout: { workspace: "disk/work", home: "disk/state" }, install } });
  /** Runs a line in the workspace as the owner, whether or not it succeeds, and gives its output. */
  const outside = (line) =>
    spawnSync("nsenter", [...entering, "sh", "-c", `cd ${shellWord(disk)}/work && ${line}`], { encoding: "utf8" })
      .stdout;
  return { ...linked, outside };
}
