import { chmodSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { setPolicy } from "../support/approvals.ts";
import { startGatedJob } from "../support/gated-job.ts";
import { until } from "../support/programs.ts";
import { startWorld } from "../support/test-world.ts";

const refused = (cause) => ({ code: 1, stderr: expect.stringMatching(cause) });

test("the doctor names a wrong clock, a broken policy, a lost secret and a hanging profile, each with its remedy", async () => {
  const world = await startWorld();
  const laptop = await world.addMachine("laptop", { run: false });
  const clock = join(laptop.root, "clock.cjs");
  writeFileSync(clock, "const now = Date.now; Date.now = () => now() - 3_600_000;");
  writeFileSync(join(laptop.userHome, ".bash_profile"), "sleep 60");
  const policy = join(laptop.home, "policy.toml");
  writeFileSync(policy, `${readFileSync(policy, "utf8")}\n[secrets.TOKEN]\nhosts = ["api.test"]\n`);
  const { code, stdout } = await laptop.start("farhand-daemon", ["doctor"], {
    env: { NODE_OPTIONS: `--require ${clock}` },
  }).finished;
  expect(code).toBe(1);
  for (const finding of [
    /warn +clock +It is 60 min behind.*automatic time/,
    /fail +keychain .*\n.*--store file/,
    /warn +PATH .*didn't finish.*profile/,
    /warn +service .*farhand-daemon install/,
  ]) {
    expect(stdout).toMatch(finding);
  }

  writeFileSync(join(laptop.userHome, ".bash_profile"), "");
  writeFileSync(policy, "workspace = []");
  await world.request("DELETE", "/v1/machines/laptop");
  expect((await laptop.cli("doctor")).stdout).toMatch(
    /fail +link .*revoked. Pair it again[\s\S]*fail +policy .*\n.*Did you mean/,
  );
});

test("what needs a service, an executable or a stopped daemon says so and changes nothing", async () => {
  const world = await startWorld();
  const laptop = await world.addMachine();
  for (const command of ["start", "stop", "restart"])
    expect(await laptop.cli(command)).toMatchObject(refused(/No service is installed/));
  for (const command of ["install", "unpair"])
    expect(await laptop.cli(command)).toMatchObject(refused(/in the foreground here/));
  expect(await laptop.cli("upgrade", "anything")).toMatchObject(refused(/from a package or a checkout/));
  expect(await laptop.cli("install", "--print", "upstart")).toMatchObject(refused(/systemd, launchd and windows/));
  const inJob = { env: { JOB_TREE_ID: "keeper.job" } };
  expect(await laptop.start("farhand-daemon", ["upgrade", "anything"], inJob).finished).toMatchObject(
    refused(/A job can't/),
  );

  await laptop.killDaemon();
  const empty = { env: { PATH: laptop.workspace } };
  expect(await laptop.start("farhand-daemon", ["install"], empty).finished).toMatchObject(
    refused(/no systemd[\s\S]*your own supervisor/),
  );
  expect(JSON.parse((await laptop.cli("status", "--json")).stdout)).toMatchObject({ paired: true, service: null });

  await world.killBrain();
  expect((await laptop.cli("unpair")).stdout).toContain("farhand machine revoke laptop");
  expect(existsSync(join(laptop.home, "daemon/identity.json"))).toBe(false);
});

test.runIf(process.platform === "linux")(
  "with keep_awake, sleep is held off while a command runs, and no longer",
  async () => {
    const world = await startWorld();
    const laptop = await world.addMachine("laptop", { run: false });
    // logind is an outside service. This stands in for its client, and runs the command that it is given.
    const [bin, log] = [join(laptop.root, "bin"), join(laptop.root, "inhibited")];
    mkdirSync(bin);
    writeFileSync(
      join(bin, "systemd-inhibit"),
      `#!/bin/sh\necho "$1" >> ${log}; shift 3; "$@"; echo released >> ${log}\n`,
    );
    chmodSync(join(bin, "systemd-inhibit"), 0o755);
    writeFileSync(join(laptop.userHome, ".bash_profile"), `PATH=${bin}:$PATH`);
    await laptop.startDaemon();
    await laptop.run("sleep 1.5");
    expect(existsSync(log)).toBe(false);

    setPolicy(laptop, { keep_awake: true });
    const job = await startGatedJob(world, laptop);
    await until(() => existsSync(log));
    await laptop.run("true");
    expect(readFileSync(log, "utf8")).toBe("--what=idle:sleep\n");
    await job.finish();
    await expect.poll(() => readFileSync(log, "utf8")).toBe("--what=idle:sleep\nreleased\n");
  },
);
