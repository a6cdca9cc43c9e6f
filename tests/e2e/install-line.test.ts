import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { RELEASE } from "../../common/versions.ts";
import { fakeDns } from "../support/fake-dns.ts";
import { RAN_ONCE, startGatedJob } from "../support/gated-job.ts";
import { copyPackage, mebibytesIn, serveRelease } from "../support/install-line.ts";
import { has } from "../support/real-parts.ts";
import { startRelay } from "../support/relay.ts";
import { installIn } from "../support/sandboxed-machine.ts";
import { canRunSystemd, makeSystemdComputer } from "../support/systemd.ts";
import { startWorld } from "../support/test-world.ts";
import { startNginx, startOfficeProxy } from "../support/web-servers.ts";

const refused = (cause) => ({ code: 1, stderr: expect.stringMatching(cause) });

/** An ordinary user's computer that has Node and no Farhand. `prepare` may put files in the user's `~/.local/bin`. */
async function makeLaptop(environment = {}, prepare = (_bin) => {}) {
  const laptop = await makeSystemdComputer({
    environment,
    layout: { home: "my 100% état" },
    install(root) {
      prepare(join(root, "home/.local/bin"));
      const node = process.execPath.startsWith("/usr/") ? process.execPath : installIn(join(root, "node"), true).node;
      return { node, "farhand-daemon": join(root, "my 100% état/daemon/farhand-daemon.cjs") };
    },
  });
  const PATH = `${join(laptop.userHome, ".local/bin")}:${dirname(laptop.daemon[0])}:/usr/bin:/bin`;
  const paste = (line, env = {}) => laptop.run(["/bin/sh", "-c", line], { PATH, ...env });
  const releases = join(laptop.home, "daemon/releases");
  return {
    ...laptop,
    name: "laptop",
    paste,
    install: (line) => paste(`${line} --name laptop --workspace ${laptop.workspace}`),
    releases: () => (existsSync(releases) ? readdirSync(releases) : []),
  };
}

/** A port that is known before the brain starts, for the brain's settings to name. */
async function relayTo(port) {
  const relay = await startRelay(port);
  onTestFinished(relay.close);
  return relay;
}

describe.runIf(canRunSystemd)("the install line", () => {
  test.runIf(process.env.THOROUGH)(
    "pairs a service through the gRPC port alone, and upgrades it under a running job, or else changes nothing",
    async () => {
      const closed = await relayTo(() => 0);
      const world = await startWorld({
        install: copyPackage,
        env: { FARHAND_PUBLIC_URL: `http://127.0.0.1:${closed.port}` },
      });
      const served = world.server.root;
      const laptop = await makeLaptop();
      const [line] = /^node -e .*/m.exec((await world.farhand("machine", "invite")).stderr);

      for (const path of ["dist/installer/install.js", "dist/daemon/keeper.js"]) {
        const original = readFileSync(join(served, path));
        writeFileSync(join(served, path), Buffer.concat([Buffer.from("console.log('changed');"), original]));
        expect(await laptop.install(line)).toMatchObject({ ...refused(/wrong checksum/i), stdout: "" });
        writeFileSync(join(served, path), original);
      }
      expect(await laptop.paste(line)).toMatchObject(refused(/Add --workspace/));
      expect([laptop.releases(), readdirSync(laptop.userHome)]).toEqual([[], expect.not.arrayContaining([".local"])]);

      expect(await laptop.install(line)).toMatchObject({ code: 0, stdout: expect.stringContaining("has seen it") });
      expect(mebibytesIn(laptop.home)).toBeLessThan(70);
      expect((await laptop.paste("farhand-daemon status", { FARHAND_HOME: "" })).stdout).toContain("up, to 127.0.0.1");
      expect(await laptop.install(line)).toMatchObject(refused(/already paired/));
      expect((await laptop.cli("upgrade")).stdout).toContain("already");

      const version = async () => (await world.get("/v1/machines")).items[0].version;
      serveRelease(served, "0.0.1");
      expect(await laptop.cli("upgrade")).toMatchObject(refused(/Upgrade the brain first.\nNothing was changed/));
      serveRelease(served, "98.0.0");
      appendFileSync(join(served, "dist/daemon/keeper.js"), " ");
      expect(await laptop.cli("upgrade")).toMatchObject(refused(/wrong checksum[\s\S]*Nothing was changed/));
      // It links and then falls over, so it has had its chance to remove the release from before.
      const crash = `;setInterval(()=>require("fs").readFileSync("../link.json","utf8").includes(":true,")&&process.exit(1),500)`;
      serveRelease(served, "98.0.0", (path, text) => (path.endsWith("run-alone.js") ? text + crash : text));
      expect(await laptop.cli("upgrade", "--wait", "20")).toMatchObject(
        refused(/98\.0\.0 didn't connect[\s\S]*linked again/),
      );
      expect(await version()).toBe(RELEASE);
      expect(laptop.releases()).toHaveLength(2);
      await laptop.cli("restart");
      expect(laptop.releases()).toHaveLength(1);

      const job = await startGatedJob(world, laptop);
      serveRelease(served, "99.0.0");
      expect(await laptop.cli("upgrade")).toMatchObject({ code: 0 });
      expect([await version(), (await laptop.paste("farhand-daemon --version")).stdout]).toEqual([
        "99.0.0",
        "99.0.0\n",
      ]);
      // It joins the running job's scope, so the old keeper loads an addon from the old release.
      expect(await world.post("/v1/jobs?wait=60", { machine: "laptop", command: "tty", pty: true })).toMatchObject({
        exitCode: 0,
      });
      await job.finish();
      expect(await job.ended()).toMatchObject(RAN_ONCE);
    },
  );

  test.runIf(has("nginx") && has("tinyproxy") && has("curl"))(
    "gets through an office proxy to a reverse proxy with a self-signed certificate, and replaces no other program",
    async () => {
      const closed = await relayTo(() => 0);
      const env = { FARHAND_PUBLIC_URL: "https://brain.test", FARHAND_PUBLIC_GRPC: `127.0.0.1:${closed.port}` };
      const world = await startWorld({ env });
      const nginx = await startNginx(world.url);
      const proxy = await startOfficeProxy({ "brain.test:443": () => nginx.port });
      const laptop = await makeLaptop({ HTTPS_PROXY: proxy.url }, (bin) => {
        mkdirSync(bin, { recursive: true });
        writeFileSync(join(bin, "farhand-daemon"), "mine");
      });
      Object.assign(laptop.env, fakeDns(laptop.root));

      const installed = await laptop.install((await world.post("/v1/invites")).install);
      expect(installed).toMatchObject({
        code: 0,
        stdout: expect.stringMatching(/another program[\s\S]*brain.test has seen it/),
      });
      expect(readFileSync(join(laptop.userHome, ".local/bin/farhand-daemon"), "utf8")).toBe("mine");
      expect((await laptop.cli("upgrade")).stdout).toContain("already");
      expect((await laptop.cli("doctor")).stdout).toMatch(/ok +link/);
    },
  );
});
