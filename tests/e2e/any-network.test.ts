import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { decodeInvite, encodeInvite } from "../../common/invite.ts";
import { fakeDns } from "../support/fake-dns.ts";
import { RAN_ONCE, startGatedJob } from "../support/gated-job.ts";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { startRelay } from "../support/relay.ts";
import { makeMachine } from "../support/test-brain.ts";
import { HOST_CERTIFICATE } from "../support/test-host.ts";
import { startWorld } from "../support/test-world.ts";
import { startNginx, startOfficeProxy } from "../support/web-servers.ts";

/** A machine that is told only these ways to the brain. `env` can be changed between its commands. */
async function laptopOf(world, ways, env = {}) {
  const machine = makeMachine();
  const ca = join(machine.root, "company.pem");
  writeFileSync(ca, HOST_CERTIFICATE);
  const invite = encodeInvite({
    ...decodeInvite((await world.post("/v1/invites")).invite),
    addresses: [],
    url: "",
    ...ways,
  });
  Object.assign(machine.env, env);
  return {
    ...machine,
    name: "laptop",
    trustCompanyCa: () => Object.assign(machine.env, { NODE_EXTRA_CA_CERTS: ca }),
    pair: () => machine.cli("pair", invite, "--name", "laptop", "--workspace", machine.workspace),
    async link() {
      const daemon = machine.start("run");
      await until(() => daemon.stderr.includes("Linked"));
      return daemon;
    },
  };
}

const refused = (cause) => ({ code: 1, stderr: expect.stringMatching(cause) });
const run = (world, line) => world.farhand("run", "laptop", "--", line);

test("when gRPC stops passing, the link moves into a WebSocket by itself, and a job runs once through it all", async () => {
  const world = await startWorld({ env: { FARHAND_HEARTBEAT_SECONDS: "1" } });
  const [grpc, http] = [await startRelay(() => world.ports.grpc), await startRelay(() => world.ports.http)];
  const url = `http://127.0.0.1:${http.port}`;
  const laptop = await laptopOf(world, { addresses: [`127.0.0.1:${grpc.port}`], url });
  await laptop.pair();
  const daemon = await laptop.link();
  const job = await startGatedJob(world, laptop);

  grpc.freeze();
  await until(() => daemon.stderr.includes(`Linked to the brain at ${url}`));
  for (let cuts = 0; cuts < 3; cuts++) {
    const before = http.connections;
    http.cut();
    await until(() => http.connections > before);
    http.restore();
    expect((await run(world, "echo back")).stdout).toBe("back\n");
  }
  await world.killBrain();
  await world.startBrain();
  await job.finish();
  expect(await job.ended()).toMatchObject(RAN_ONCE);
  expect((await laptop.cli("status")).stdout).toContain(`up, to ${url}`);

  await world.request("DELETE", "/v1/machines/laptop");
  expect((await daemon.finished).code).toBe(4);
  await Promise.all([grpc.close(), http.close()]);
});

describe.skipIf(!has("nginx"))("behind nginx with the documented configuration", () => {
  test.runIf(process.env.THOROUGH)(
    "one HTTPS port pairs, links and carries megabytes, and a command silent for three read timeouts keeps its link",
    async () => {
      const world = await startWorld({ env: { FARHAND_HEARTBEAT_SECONDS: "1" } });
      const nginx = await startNginx(world.url, (site) => site.replace("3700s", "3s"));
      const laptop = await laptopOf(world, { url: `https://localhost:${nginx.port}` });
      expect(await laptop.pair()).toMatchObject(refused(/TLS doesn't trust .*NODE_EXTRA_CA_CERTS/));
      laptop.trustCompanyCa();
      expect((await laptop.pair()).code).toBe(0);
      const daemon = await laptop.link();

      expect((await run(world, "sleep 9; echo done")).stdout).toBe("done\n");
      const env = {
        FARHAND_URL: `https://localhost:${nginx.port}`,
        NODE_EXTRA_CA_CERTS: laptop.env.NODE_EXTRA_CA_CERTS,
      };
      const { stdout } = await world.start(["run", "laptop", "--", "seq 1000000 > n; sha256sum < n; cat n"], { env })
        .finished;
      expect(
        createHash("sha256")
          .update(stdout.slice(stdout.indexOf("\n") + 1))
          .digest("hex"),
      ).toBe(stdout.slice(0, 64));
      expect(daemon.stderr).not.toContain("Lost the link");
    },
  );

  test("a configuration that drops upgrades, and a brain that is down, are told apart", async () => {
    const world = await startWorld();
    const [plain, good] = [
      await startNginx(world.url, (site) => site.replace(/.*header Upgrade.*/, "")),
      await startNginx(world.url),
    ];
    const behind = async ({ port }) => {
      const laptop = await laptopOf(world, { url: `https://127.0.0.1:${port}` });
      laptop.trustCompanyCa();
      return laptop;
    };
    expect(await (await behind(plain)).pair()).toMatchObject(refused(/must pass on WebSocket upgrades/));
    const laptop = await behind(good);
    await world.killBrain();
    expect(await laptop.pair()).toMatchObject(refused(/answered 502 .*the brain is down/));
  });
});

describe.skipIf(!has("tinyproxy") || !has("nginx"))("behind an office proxy", () => {
  test("pairing and the link use HTTPS_PROXY, and each failure names its hop", async () => {
    const world = await startWorld();
    const proxy = await startOfficeProxy({ "api.test:7421": () => world.ports.grpc });
    const laptop = await laptopOf(world, { addresses: ["api.test:7421"] });
    const pairWith = (env) => Object.assign(laptop.env, env) && laptop.pair();
    expect(await pairWith({ HTTPS_PROXY: "socks5://me:hunter2@127.0.0.1:1" })).toMatchObject(
      refused(/HTTPS_PROXY must be an http/),
    );
    expect(await pairWith({ HTTPS_PROXY: `127.0.0.1:${proxy.port}` })).toMatchObject(
      refused(/the proxy at .* wants a user and password/),
    );
    expect(proxy.asked).toEqual([]);
    expect((await pairWith({ HTTPS_PROXY: proxy.url })).code).toBe(0);
    const daemon = await laptop.link();
    expect((await run(world, "echo through")).stdout).toBe("through\n");
    expect(daemon.stderr + (await laptop.cli("doctor")).stdout).not.toContain("hunter2");

    const stranger = await startWorld();
    const misled = await startOfficeProxy({ "api.test:7421": () => stranger.ports.grpc });
    laptop.env.HTTPS_PROXY = misled.url;
    expect((await laptop.cli("doctor")).stdout).toMatch(/fail +link .*its identity is wrong/);
  });

  test("one that allows only port 443 is enough, with the company's CA on the way", async () => {
    const world = await startWorld();
    const nginx = await startNginx(world.url);
    const proxy = await startOfficeProxy({ "api.test:443": () => nginx.port });
    const laptop = await laptopOf(
      world,
      { addresses: ["api.test:7421"], url: "https://api.test" },
      { HTTPS_PROXY: proxy.url },
    );
    laptop.trustCompanyCa();
    expect((await laptop.pair()).stdout).toContain("Paired with the brain at https://api.test");
    await laptop.link();
    expect((await run(world, "echo through")).stdout).toBe("through\n");
    expect(proxy.asked.slice(0, 2)).toEqual(["api.test:7421", "api.test:443"]);
  });
});

test("NO_PROXY passes the proxy by, and so does a machine that has left its proxy's network", async () => {
  const world = await startWorld();
  const proxy = await startRelay(0);
  proxy.serve("HTTP/1.1 403 Forbidden\r\n\r\n");
  const laptop = await laptopOf(world, { addresses: [`api.test:${world.ports.grpc}`] });
  Object.assign(laptop.env, {
    ...fakeDns(laptop.root),
    HTTPS_PROXY: `http://127.0.0.1:${proxy.port}`,
    NO_PROXY: ".test",
  });
  expect(await laptop.pair()).toMatchObject(refused(/DNS doesn't know that name/));
  laptop.env.KNOWN_NAME = "api.test";
  expect([(await laptop.pair()).code, proxy.connections]).toEqual([0, 0]);

  laptop.env.NO_PROXY = "";
  expect((await laptop.cli("doctor")).stdout).toMatch(/fail +link .*the proxy at .* answered 403/);
  await proxy.close();
  expect((await laptop.cli("doctor")).stdout).toMatch(/ok +link/);
  laptop.env.KNOWN_NAME = "";
  expect((await laptop.cli("doctor")).stdout).toMatch(/the proxy at .*connection refused.*without the proxy, DNS/);
});
