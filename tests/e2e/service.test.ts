import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { RELEASE } from "../../common/versions.ts";
import { buildExecutables, NEXT_RELEASE } from "../support/executable.ts";
import { RAN_ONCE, startGatedJob } from "../support/gated-job.ts";
import { until } from "../support/programs.ts";
import { installIn } from "../support/sandboxed-machine.ts";
import { canLimitMemory, canRunSystemd, makeSystemdComputer } from "../support/systemd.ts";
import { startWorld } from "../support/test-world.ts";

const ODD = "my 100% $HOME & é";
const onNode = (root) => installIn(join(root, ODD), true);

async function pairAndInstall(options, ...flags) {
  const world = await startWorld();
  const computer = await makeSystemdComputer(options);
  const { invite } = await world.post("/v1/invites");
  const pairing = ["pair", invite, "--name", "laptop", "--workspace", computer.workspace, "--install", ...flags];
  const installed = await computer.cli(...pairing);
  expect(installed).toMatchObject({ code: 0, stdout: expect.stringContaining("has seen it") });
  expect(await world.isOnline("laptop")).toBe(true);
  const units = join(computer.userHome, ".config/systemd/user");
  const unit = readdirSync(units).find((name) => name.endsWith(".service"));
  const run = async (command, fields = {}) => {
    const job = await world.post("/v1/jobs?wait=60", { machine: "laptop", command, ...fields });
    return { ...job, output: await world.get(`/v1/jobs/${job.id}/output`) };
  };
  const relinked = (pid) => until(async () => ((now) => now.pid !== pid && now.linkedTo)(await computer.status()));
  return {
    world,
    laptop: { ...computer, name: "laptop" },
    installed,
    unit,
    unitPath: join(units, unit),
    run,
    relinked,
  };
}

describe.runIf(canRunSystemd)("under a real systemd", () => {
  test("one line installs a service whose jobs outlive its crash, restart, stop and reinstall", async () => {
    const environment = {
      HTTPS_PROXY: "http://me:hunter2@127.0.0.1:9",
      DEEPSEEK_API_KEY: "hunter3",
      XDG_CONFIG_HOME: "/elsewhere",
    };
    const layout = { home: `${ODD} \${USER} "state" \\` };
    const { world, laptop, installed, unit, unitPath, run, relinked } = await pairAndInstall({
      install: onNode,
      layout,
      environment,
    });
    expect(installed.stdout).toContain("`sudo loginctl enable-linger nobody`");
    expect(readFileSync(unitPath, "utf8")).toBe((await laptop.cli("install", "--print")).stdout);
    expect(readFileSync(unitPath, "utf8")).not.toMatch(/hunter/);
    expect(readFileSync(join(laptop.home, "daemon/service.json"), "utf8")).not.toContain("hunter3");
    const verified = await laptop.run(["systemd-analyze", "--user", "verify", "--recursive-errors=no", unitPath]);
    expect(verified).toMatchObject({ code: 0 });

    const job = await startGatedJob(world, laptop);
    expect((await laptop.run(["systemctl", "--user", "list-units", "--type=scope"])).stdout).toContain(
      "farhand-keeper-",
    );
    const { pid } = await laptop.status();
    await laptop.run(["systemctl", "--user", "kill", "--signal=KILL", unit]);
    await relinked(pid);
    for (const command of ["restart", "install", "stop"]) expect((await laptop.cli(command)).code).toBe(0);
    await until(async () => !(await world.isOnline("laptop")));
    expect((await laptop.cli("doctor")).stdout).toMatch(
      /ok +link .*\nok +clock [\s\S]*fail +service [\s\S]*farhand-daemon start/,
    );
    for (const command of ["start", "start"]) expect((await laptop.cli(command)).code).toBe(0);
    await job.finish();
    expect(await job.ended()).toMatchObject(RAN_ONCE);
    expect((await laptop.cli("logs")).stdout.match(/Linked to the brain/g)).toHaveLength(5);

    // The manager ends with everything in it, as at a shutdown, and another starts.
    const beforeBoot = (await laptop.status()).pid;
    await laptop.run(["systemctl", "--user", "exit"]);
    await relinked(beforeBoot);
    expect(await run("echo up")).toMatchObject({ output: "up\n" });

    renameSync(laptop.daemon[0], `${laptop.daemon[0]}-moved`);
    laptop.daemon[0] += "-moved";
    expect((await laptop.cli("status")).stdout).toMatch(
      /can't start, because .*node is gone. Run `farhand-daemon install`/,
    );
    expect(await laptop.cli("restart")).toMatchObject({ code: 1, stderr: expect.stringContaining("is gone") });
    expect((await laptop.cli("install")).code).toBe(0);
    expect((await laptop.cli("status")).stdout).not.toContain("is gone");

    for (const said of ["Removed", "No service"]) expect((await laptop.cli("uninstall")).stdout).toContain(said);
    expect([existsSync(unitPath), await laptop.status()]).toMatchObject([
      false,
      { paired: true, running: false, service: null },
    ]);
  }, 180_000);

  test("a job may restart the service, and a revoked service waits to be paired again", async () => {
    const { world, laptop, unit, run, relinked } = await pairAndInstall({ install: onNode }, "--allow-unconfined");
    const policy = join(laptop.home, "policy.toml");
    writeFileSync(policy, readFileSync(policy, "utf8").replace(/^profile = .*/m, 'profile = "full"'));
    const { pid } = await laptop.status();
    expect(await run(`echo x >> count; systemctl --user restart ${unit}; cat count`)).toMatchObject({
      exitCode: 0,
      output: "x\n",
    });
    await relinked(pid);

    await world.request("DELETE", "/v1/machines/laptop");
    await until(async () => (await laptop.status()).linkProblem?.includes("revoked"));
    const { invite } = await world.post("/v1/invites");
    expect((await laptop.cli("pair", invite, "--name", "laptop")).stdout).toContain("has seen it");

    const job = await startGatedJob(world, laptop);
    expect(await laptop.cli("unpair")).toMatchObject({ code: 0, stdout: expect.not.stringContaining("wasn't told") });
    expect(await laptop.status()).toMatchObject({ paired: false, running: false, service: null });
    expect([(await world.get("/v1/machines")).items, (await job.view()).state]).toEqual([[], "lost"]);
    expect((await laptop.cli("audit")).stdout).toContain("stopped (The machine was unpaired.)");
  });

  test.runIf(process.env.THOROUGH)(
    "install doesn't claim success while the brain is away, and the service finds it later",
    async () => {
      const world = await startWorld();
      const laptop = await makeSystemdComputer({ install: onNode });
      expect(await laptop.cli("install")).toMatchObject({ code: 1, stderr: expect.stringContaining("isn't paired") });
      await laptop.cli(
        "pair",
        (await world.post("/v1/invites")).invite,
        "--name",
        "laptop",
        "--workspace",
        laptop.workspace,
      );
      world.brain.signal("SIGSTOP");
      const installed = await laptop.cli("install");
      world.brain.signal("SIGCONT");
      expect(installed).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/hasn't seen it.\nCan't link .*no answer/),
      });
      await until(() => world.isOnline("laptop"));
    },
  );

  test.runIf(canLimitMemory)(
    "a job that runs out of memory takes neither the daemon nor another job along",
    async () => {
      const { world, laptop, run } = await pairAndInstall({ install: onNode, memoryLimit: 400 * 2 ** 20 });
      const [job, { pid }] = [await startGatedJob(world, laptop), await laptop.status()];
      expect(await run("exec tail /dev/zero")).toMatchObject({ state: "exited", exitCode: 137 });
      await job.finish();
      expect([await job.ended(), await laptop.status()]).toMatchObject([RAN_ONCE, { pid }]);
    },
  );

  // A Node that keeps itself in a library can't be made into one.
  describe.skipIf(process.config.variables.node_shared)("the single executable", () => {
    let executables;
    beforeAll(async () => {
      executables = await buildExecutables();
      return executables.remove;
    }, 120_000);

    function install(root) {
      mkdirSync(join(root, ODD));
      cpSync(executables.current, join(root, ODD, "farhand-daemon"));
      cpSync(executables.next, join(root, "next"));
      return { node: "", "farhand-daemon": join(root, ODD, "farhand-daemon") };
    }

    test.runIf(process.env.THOROUGH)(
      "is swapped while a job runs, and is rolled back when the new one exits at once or never connects",
      async () => {
        const { world, laptop, run } = await pairAndInstall({ install });
        const version = async () => (await world.get("/v1/machines")).items[0].version;
        const job = await startGatedJob(world, laptop);
        const broken = (name, action) => {
          writeFileSync(join(laptop.root, name), `#!/bin/sh\n[ "$1" = --version ] && echo 9.0.0 && exit\n${action}\n`);
          return join(laptop.root, name);
        };
        for (const file of [join(laptop.root, "missing"), "/etc/passwd", "/bin/true"]) {
          expect(await laptop.cli("upgrade", file)).toMatchObject({
            code: 1,
            stderr: expect.stringContaining("Nothing was changed"),
          });
        }
        for (const file of [broken("exits", "exit 1"), broken("hangs", "exec sleep 600")]) {
          const { code, stderr } = await laptop.cli("upgrade", file, "--wait", "3");
          expect([code, stderr]).toEqual([1, expect.stringMatching(/9\.0\.0 didn't connect[\s\S]*Rolled back/)]);
          await until(() => world.isOnline("laptop"));
          expect(await version()).toBe(RELEASE);
        }
        await until(async () => (await laptop.status()).linkedTo);
        expect(await laptop.cli("upgrade", join(laptop.root, "next"))).toMatchObject({ code: 0 });
        expect([await version(), (await laptop.cli("--version")).stdout.trim()]).toEqual([NEXT_RELEASE, NEXT_RELEASE]);
        expect(readdirSync(join(laptop.root, ODD))).toEqual(["farhand-daemon"]);
        // It joins the running job's scope, so the old keeper loads an addon after its executable has gone.
        expect(await run("tty", { pty: true })).toMatchObject({ exitCode: 0 });
        await job.finish();
        expect(await job.ended()).toMatchObject(RAN_ONCE);

        await laptop.cli("uninstall");
        expect(await laptop.cli("upgrade", broken("exits", "exit 1"))).toMatchObject({
          code: 1,
          stderr: expect.stringMatching(/code 1/),
        });
        expect((await laptop.cli("--version")).stdout.trim()).toBe(NEXT_RELEASE);
        await laptop.cli("workspace", "add", join(laptop.root, ODD));
        expect((await laptop.cli("upgrade", join(laptop.root, "next"))).stderr).toContain(
          "where a job could change it",
        );
      },
      180_000,
    );

    test("needs no Node for a sandbox, a terminal or the keychain's addon", async () => {
      const { laptop, run } = await pairAndInstall({ install });
      await laptop.cli("stop");
      laptop.hide(["/usr/bin/node", "/usr/local/bin/node", process.execPath]);
      expect((await laptop.run(["sh", "-c", "node -v"])).code).not.toBe(0);
      await laptop.cli("start");
      expect(await run("tty && find ~ -type f ! -path '*/pnpm/rc' | wc -l", { pty: true })).toMatchObject({
        output: expect.stringMatching(/^\/dev\/.*\r\n0\r\n$/),
      });
      expect((await laptop.cli("doctor")).stdout).toMatch(
        /ok +sandbox .*bubblewrap.*\n.*keychain .*(It answers|no session bus|no keychain on)/,
      );
    });
  });
});
