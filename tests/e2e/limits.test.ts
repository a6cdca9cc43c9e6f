import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shellWord } from "../../common/shell-word.ts";
import { until } from "../support/programs.ts";
import { isRoot, sampled } from "../support/real-parts.ts";
import { canSandbox, startSandboxed, USERS } from "../support/sandboxed-machine.ts";
import { startOnSmallDisk } from "../support/small-disk.ts";
import { startDaemon } from "../support/test-brain.ts";

const stoppedFor = (reason: RegExp) => ({ state: "STOPPED", reason: expect.stringMatching(reason) });
const UNTROUBLED = { state: "EXITED", exitCode: 0, reason: "" };
/** Holds this much memory until it is stopped. */
const holding = (megabytes: number) => `{ head -c ${megabytes}M /dev/zero; sleep 60; } | tail -c ${megabytes}M`;
const GATED = "until [ -e /tmp/go ]; do sleep 0.05; done";

describe.skipIf(!canSandbox)("limits on jobs", () => {
  test("a job that passes its memory or process limit is stopped and told which, and others run on", async () => {
    const { brain, machine } = await startSandboxed({ uid: USERS.at(-1)?.uid });
    const file = join(machine.home, "policy.toml");
    const original = readFileSync(file, "utf8");
    const limits = "max_memory_mb = 100\nmax_total_memory_mb = 150\nmax_processes = 40\nmax_total_processes = 60\n";
    writeFileSync(file, limits + original);
    const bystander = brain.start(GATED);
    const memory = stoppedFor(/memory limit: a job may use 100 MB.*raise max_memory_mb/);
    const processes = stoppedFor(/process limit: a job may have 40 .*raise max_processes/);

    expect(await brain.run(holding(120))).toMatchObject(memory);
    const inFolders = "for f in ~/f /var/tmp/f /dev/shm/f; do head -c 40M /dev/zero >$f; done; sleep 60";
    expect(await brain.run(inFolders, { pty: true })).toMatchObject(memory);
    expect(await brain.run("for i in {1..200}; do sleep 60 & done; wait")).toMatchObject(processes);
    // Reserved address space is free, and pages that forks share count once.
    const forks = "x=$(head -c 12M /dev/zero | tr '\\0' x); for i in {1..10}; do (sleep 1; :) & done; wait";
    expect(await brain.run(forks)).toMatchObject(UNTROUBLED);

    const [small, large] = [brain.start(holding(65)), brain.start(holding(90))];
    expect(await brain.ended(large)).toMatchObject(stoppedFor(/together may use 150 MB.*max_total_memory_mb/));
    brain.cancel(small);
    expect(await brain.ended(small)).toMatchObject(stoppedFor(/on request/));
    await brain.run("touch /tmp/go");
    expect(await brain.ended(bystander)).toMatchObject(UNTROUBLED);

    writeFileSync(
      file,
      limits +
        original
          .replace(/^profile = .*/m, 'profile = "full"')
          .replace("allow_unconfined = false", "allow_unconfined = true"),
    );
    expect(await brain.run(holding(120))).toMatchObject(memory);
    expect(await brain.run("for i in {1..60}; do setsid sleep 60 & done; wait")).toMatchObject(processes);

    expect(JSON.parse((await machine.cli("status", "--json")).stdout).limits).toMatchObject({
      memory: { maxMb: 100, maxTotalMb: 150, by: "watch" },
      processes: { max: 40, maxTotal: 60, by: "watch+rlimit" },
      disk: { journalReserveMb: 8 },
    });
    writeFileSync(file, `max_memory_mb = "8 GB"\n${original}`);
    const said = await Promise.all([machine.cli("status"), machine.cli("doctor")]);
    for (const { stdout } of said) expect(stdout).toMatch(/"max_memory_mb" must be[\s\S]*New jobs wait until/);
    expect(said[0].stdout).toContain("memory: 100 MB a job, 150 MB in all, by watching");
  });

  describe.runIf(canSandbox && isRoot("mount a small disk")).each(sampled(["tmpfs"], ["tmpfs", "ext4"]))(
    "on a small %s",
    (type) => {
      test("only the job that fills the disk is stopped, and pause, resume, status and stop work when it is full", async () => {
        const { brain, machine, daemon, outside } = await startOnSmallDisk(64, type);
        const started = async (line) => {
          const id = brain.start(line);
          await until(() => brain.report(id)?.state === "RUNNING");
          return id;
        };
        const bystander = await started("while :; do echo busy | cat >/dev/null; sleep 0.05; done");
        const filling = stoppedFor(/disk limit: the job was filling the disk of .*(min_free_disk_mb|few more files)/);
        const takeAll = "fallocate -l $(($(stat -f -c '%a * %S' .) - 500000))";
        await brain.run(`echo ${shellWord(`${takeAll} /tmp/big`)} >take.sh`);
        for (const line of [
          "cat /dev/zero >big; sleep 60",
          "while :; do head -c 2M /dev/zero >>/tmp/big; done",
          `${takeAll} big; sleep 60`,
          "sh take.sh; sleep 60",
          "exec 3>big; rm big; cat /dev/zero >&3; sleep 60",
          "mkdir big; cd big; seq 20000 | xargs touch 2>/dev/null; sleep 60",
        ]) {
          expect({ line, ...(await brain.run(line)) }).toMatchObject({ line, ...filling });
          expect(await brain.run("rm -rf big /tmp/big")).toMatchObject(UNTROUBLED);
        }
        expect((await brain.run("cat /dev/zero >big")).reason).toMatch(/disk limit: the job (filled|was filling)/);
        outside("rm big take.sh");

        const fill = () => outside("cat /dev/zero >>theirs; stat -f -c %a .");
        expect(Number(fill())).toBeLessThan(64);
        expect(await brain.run("sleep 0.5; ls")).toMatchObject({ ...UNTROUBLED, text: "theirs\n" });
        const second = await started("sleep 60");
        await daemon.kill("SIGKILL");
        fill();
        await startDaemon(brain, machine);
        fill();
        brain.cancel(second);
        expect(await brain.ended(second)).toMatchObject(stoppedFor(/on request/));
        fill();
        expect(await machine.cli("pause")).toMatchObject({ code: 0, stdout: expect.stringContaining("1 running job") });
        expect(await brain.ended(bystander)).toMatchObject(stoppedFor(/owner paused/));
        fill();
        const status = async () => JSON.parse((await machine.cli("status", "--json")).stdout);
        const onFullDisk = await status();
        expect(onFullDisk).toMatchObject({ paused: true, journalProblem: null });
        expect(onFullDisk.limits.disk.journalReserveMb).toBeLessThan(8);
        fill();
        expect(await machine.cli("resume")).toMatchObject({ code: 0 });
        fill();
        expect(await brain.run("rm theirs")).toMatchObject(UNTROUBLED);
        await until(() => outside("ls ../state/daemon/reserve | wc -l").trim() === "16");
      });
    },
  );
});
