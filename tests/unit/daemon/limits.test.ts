import { execFileSync, spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { cgroupBreach } from "../../../daemon/limits/cgroup-limits.ts";
import { DiskWatch } from "../../../daemon/limits/disk-watch.ts";
import { LimitWatch } from "../../../daemon/limits/limit-watch.ts";
import { keptFree, limitsOf, MB } from "../../../daemon/limits/limits.ts";
import { usageOf } from "../../../daemon/limits/usage.ts";
import { verdicts } from "../../../daemon/limits/verdict.ts";
import { claimCgroups } from "../../../daemon/processes/cgroups.ts";
import { startPipedShell } from "../../../daemon/processes/piped-shell.ts";
import { listProcesses } from "../../../daemon/processes/process-table.ts";
import { ProcessTree } from "../../../daemon/processes/process-tree.ts";
import { has } from "../../support/real-parts.ts";

const GB = 1024 * MB;
const LAPTOP = { memoryBytes: 15 * GB, mostThreads: 100_000 };

test("the default limits follow the machine's size, and raising a job's limit raises the total with it", () => {
  expect(limitsOf({}, LAPTOP)).toMatchObject({ memoryBytes: 10 * GB, totalMemoryBytes: 12 * GB, processes: 3840 });
  expect(limitsOf({}, { memoryBytes: 512 * GB, mostThreads: 4000 })).toMatchObject({
    processes: 1000,
    totalProcesses: 2000,
  });
  expect(limitsOf({ memoryMb: 14_336, processes: 9000 }, LAPTOP)).toMatchObject({
    totalMemoryBytes: 14 * GB,
    totalProcesses: 9000,
  });
  expect([500 * GB, 100 * MB].map((disk) => keptFree(limitsOf({}, LAPTOP), disk))).toEqual([GB, 5 * MB]);
});

test("a machine that runs out of memory costs the largest job, unless jobs hold next to none of it", () => {
  const limits = limitsOf({}, LAPTOP);
  const stopped = (availableBytes, ...sizes) => {
    const jobs = sizes.map((memoryBytes) => ({ usage: { memoryBytes, threads: 1 }, limits }));
    return [...verdicts(jobs, limits, { sizeBytes: 15 * GB, availableBytes })].map(([job, why]) => [
      job.usage.memoryBytes,
      why,
    ]);
  };
  expect(stopped(100 * MB, GB, 3 * GB)).toEqual([[3 * GB, expect.stringContaining("machine was running out")]]);
  expect(stopped(100 * MB, 50 * MB)).toEqual([]);
  expect(stopped(2 * GB, GB, 3 * GB)).toEqual([]);
  expect(stopped(2 * GB, 5 * GB, 4 * GB, 4 * GB)).toEqual([[5 * GB, expect.stringContaining("max_total_memory_mb")]]);
});

// A plain folder stands in for the kernel's, so this shows what is written and read, and not what the kernel then does.
test.runIf(process.platform === "linux")(
  "a keeper makes cgroups only in its own scope, and a shell joins one before it runs",
  async () => {
    const root = mkdtempSync(join(tmpdir(), "farhand-"));
    onTestFinished(() => rmSync(root, { recursive: true }));
    const [foreign, own] = ["session-1.scope", "farhand-keeper-k.scope"].map((name) => join(root, name));
    for (const scope of [foreign, own]) {
      mkdirSync(scope);
      writeFileSync(join(scope, "cgroup.controllers"), "cpu memory pids\n");
      claimCgroups("k", scope);
    }
    expect([foreign, own].map((scope) => existsSync(join(scope, "jobs")))).toEqual([false, true]);

    let output = "";
    const args = ["-c", `cat ${own}/jobs/1/cgroup.procs /proc/self/oom_score_adj; ulimit -u`];
    const onOutput = (data) => (output += Buffer.from(data));
    const shell = await startPipedShell(
      { file: "/bin/bash", args, cwd: "/", env: {}, threadCap: 3000, onOutput },
      false,
    );
    await shell.exitCode;
    shell.close();
    expect(output).toBe("0\n500\n3000\n");

    const settings = { memoryMb: 10_240_000, processes: 50, totalProcesses: 70 };
    const [group, limits] = [shell.cgroup ?? "", limitsOf(settings)];
    const watch = new LimitWatch(() => settings);
    const kernelLimits = (disks) => {
      const job = { shell, tree: new ProcessTree("none", undefined), disks, stop() {} };
      watch.add(job);
      watch.remove(job);
      const read = (folder) =>
        ["memory.max", "pids.max"].map((file) => Number(readFileSync(join(folder, file), "utf8")));
      return { job: read(group), all: read(dirname(group)) };
    };
    // The kernel's totals leave the watch room to pick the largest job.
    const all = [11_000 * GB, 120];
    expect(kernelLimits(new DiskWatch([], { line: "", cwd: root }))).toEqual({ job: [10_000 * GB, 50], all });
    // One of Farhand's own programs has the default limits, and leaves the totals as they are.
    expect(kernelLimits(undefined).all).toEqual(all);

    expect(cgroupBreach(group, limits)).toBeUndefined();
    writeFileSync(join(group, "pids.events"), "max 3\n");
    writeFileSync(join(group, "pids.peak"), "50\n");
    expect(cgroupBreach(group, limits)).toContain("max_processes");
    writeFileSync(join(group, "memory.events"), "max 0\noom 0\noom_kill 2\n");
    expect(cgroupBreach(group, limits)).toContain("Stopped by the kernel");
    writeFileSync(join(group, "memory.events"), "max 20\noom 1\noom_kill 2\n");
    expect(cgroupBreach(group, limits)).toContain("max_memory_mb");
  },
);

test.runIf(process.platform === "linux" && has("python3"))(
  "a program that is starting another has its memory counted once",
  async () => {
    const folder = mkdtempSync(join(tmpdir(), "farhand-limits-"));
    const pipe = join(folder, "pipe");
    execFileSync("mkfifo", [pipe]);
    // Opening the pipe holds the child before its exec, while it still uses its parent's memory.
    const script = `import os, sys; held = b"x" * (50 << 20)
os.posix_spawnp("true", ["true"], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 0, sys.argv[1], os.O_RDONLY, 0)])`;
    const { pid = 0 } = spawn("python3", ["-c", script, pipe], { detached: true, stdio: "ignore" });
    onTestFinished(() => {
      process.kill(-pid, "SIGKILL");
      rmSync(folder, { recursive: true });
    });
    const members = () => listProcesses().filter(({ group }) => group === pid);
    await expect.poll(() => usageOf(members(), undefined, false).memoryBytes).toBeGreaterThan(100 * MB);
    await expect.poll(() => Math.floor(usageOf(members(), undefined, true).memoryBytes / (50 * MB))).toBe(1);
  },
);
