import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { useBrowser } from "../support/browser.ts";
import { startPostgres } from "../support/postgres.ts";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { balance } from "../support/replicas.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { plainRouter } from "../support/scripts.ts";
import { startsServer, writeTaskServer } from "../support/task-server.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld } from "../support/world.ts";

/** Each message is the JSON of a call to `start`. */
function script(request) {
  if (request.role === "router") return plainRouter(request, { title: "Serve the shop", follow: false });
  if (request.turn === 0) return calls(JSON.parse(/\["start",.*\]/.exec(request.news)[0]));
  return calls(["report", { status: "waiting", text: "It is up." }]);
}

/** Gives the id of a new task whose server is ready. */
async function serve(world, args, extra) {
  const before = (await world.tasks()).length;
  await world.say(JSON.stringify(startsServer(args, extra)));
  return (await until(async () => (await world.tasks()).slice(before).find(({ note }) => note === "It is up."))).id;
}

async function forward(world, task, port, options) {
  const command = world.start(["forward", task, String(port), "--local", "0"], options);
  onTestFinished(() => command.kill("SIGKILL"));
  const local = Number(await until(() => /:(\d+)\n/.exec(command.stdout)?.[1]));
  return { command, url: `http://127.0.0.1:${local}`, dial: () => connect(local, "127.0.0.1") };
}

const echo = async ({ dial }, bytes) => buffer(dial().end(bytes));

async function expectEcho(forwarded, size) {
  const bytes = randomBytes(size);
  expect((await echo(forwarded, bytes)).equals(Buffer.concat([bytes, Buffer.from(`[${size}]`)]))).toBe(true);
}

async function expectRefusal(forwarded, words) {
  await expect(echo(forwarded, "hello")).rejects.toThrow();
  await until(() => forwarded.command.stderr.includes(words));
}

describe.skipIf(!canSandbox)("a task's ports", () => {
  let [world, laptop, task, owners] = [];
  const editPolicy = (change) => {
    const path = join(laptop.home, "policy.toml");
    const before = readFileSync(path, "utf8");
    writeFileSync(path, change(before));
    onTestFinished(() => writeFileSync(path, before));
  };
  beforeAll(async () => {
    world = await makeWorld({ script });
    await world.startBrain();
    laptop = await world.addMachine();
    writeTaskServer(laptop.workspace);
    owners = createServer((socket) => socket.end("the owner's"));
    await once(owners.listen(0, "127.0.0.1"), "listening");
    await laptop.cli("allow", `127.0.0.1:${owners.address().port}`);
    task = await serve(world, "3000 127.0.0.1:4001 ::1:4002 0.0.0.0:4003 :::4004 ::ffff:127.0.0.1:4005");
  });
  afterAll(() => {
    owners?.close();
    return world?.close();
  });

  test("are forwarded as bytes with half closes, whatever address the server is bound to", async () => {
    const ports = [4001, 4002, 4003, 4004, 4005];
    expect((await world.get(`/v1/tasks/${task}/ports`)).items.map(({ port }) => port)).toEqual([3000, ...ports]);
    await Promise.all(ports.map(async (port) => expectEcho(await forward(world, task, port), 600_000)));
    expect((await laptop.cli("audit")).stdout).toContain(`forwarded port 4002 of ${task}`);
  });

  test("don't include the proxy's, or one of the machine's that the task itself may use", async () => {
    for (const port of [61080, owners.address().port]) {
      const forwarded = await forward(world, task, port);
      await expectRefusal(forwarded, `None of the task's commands listens on port ${port}.`);
    }
    expect((await world.farhand("forward", task, "http")).stderr).toContain('"http" is not a port.');
    const taken = await world.farhand("forward", task, "3000", "--local", String(owners.address().port));
    expect(taken).toMatchObject({ code: 1, stderr: expect.stringContaining("it is in use") });
  });

  test("are read no faster than the client reads, and a flood holds up no job", async () => {
    const { dial, url } = await forward(world, task, 3000);
    const stalled = dial().on("error", () => {});
    onTestFinished(() => stalled.destroy());
    stalled.write("GET /flood HTTP/1.1\r\nHost: localhost\r\n\r\n");
    const flooded = async () => Number(await (await fetch(`${url}/flooded`)).text());
    let last = 0;
    await until(async () => {
      const before = last;
      last = await flooded();
      return last > 0 && last === before;
    });
    expect(last).toBeLessThan(64 * 2 ** 20);
    stalled.resume();
    expect((await laptop.run("echo through")).output).toBe("through\n");
    await until(async () => (await flooded()) > last);
  });

  test("keep a connection, with every byte once, while the link drops and the daemon is restarted", async () => {
    const socket = (await forward(world, task, 4001)).dial();
    const bytes = randomBytes(3_000_000);
    const echoed = buffer(socket);
    socket.write(bytes.subarray(0, 1_000_000));
    await until(() => socket.bytesRead > 0);
    laptop.relay.mute();
    socket.write(bytes.subarray(1_000_000, 2_000_000));
    laptop.relay.cut();
    laptop.relay.restore();
    await until(() => socket.bytesRead > 1_000_000);
    await laptop.killDaemon();
    socket.end(bytes.subarray(2_000_000));
    // This time it links through the WebSocket.
    laptop.daemon = laptop.start("farhand-daemon", ["run", "--brain", world.url]);
    expect((await echoed).equals(Buffer.concat([bytes, Buffer.from("[3000000]")]))).toBe(true);
  });

  test("are closed by the machine's policy, open connections included", async () => {
    const forwarded = await forward(world, task, 4001);
    const open = forwarded.dial();
    open.write("a");
    await once(open, "data");
    editPolicy((text) => `previews = "off"\n${text}`);
    open.write("b");
    await expect(buffer(open)).rejects.toThrow();
    await expectRefusal(forwarded, 'previews = "off"');
  });

  test("with no sandbox need the policy's leave, and are never one that the owner listens on too", async () => {
    const free = createServer();
    await once(free.listen(0, "127.0.0.1"), "listening");
    const [own, shared] = [free.address().port, owners.address().port];
    free.close();
    const serving = serve(world, `0 127.0.0.1:${own} ::1:${shared}`, { profile: "full" });
    const approval = await until(async () => (await world.get("/v1/approvals")).items[0]);
    await laptop.cli("approve", approval.id);
    const unconfined = await serving;
    const forwarded = await forward(world, unconfined, own);
    await expectRefusal(forwarded, "has no sandbox");
    editPolicy((text) => text.replace("brain_approves_unconfined = false", "brain_approves_unconfined = true"));
    await expectEcho(forwarded, 10);
    await expectRefusal(await forward(world, unconfined, shared), "Something outside the task listens");
    await expectRefusal(await forward(world, unconfined, world.ports.http), "None of the task's commands");
    await expectRefusal(await forward(world, task, own), "None of the task's commands");
  });

  describe.skipIf(!has("chromium"))("in Chromium", () => {
    const openPage = useBrowser();
    const fetchIn = (page, url, init) =>
      page.evaluate(
        ([url, init]) =>
          fetch(url, init).then(
            (got) => got.text(),
            () => "failed",
          ),
        [url, init],
      );
    const socketIn = (page, url) =>
      page.evaluate(
        (url) =>
          new Promise((resolve) => {
            Object.assign(new WebSocket(url), {
              onmessage: ({ data }) => resolve(data),
              onclose: () => resolve("failed"),
            });
          }),
        url.replace("http", "ws"),
      );

    async function openPreview(dashboard, id, port) {
      await dashboard.goto(new URL(`#/tasks/${id}`, dashboard.url()).href);
      const opening = dashboard.context().waitForEvent("page");
      await dashboard.getByRole("link", { name: `Preview port ${port}` }).click();
      const page = await opening;
      await page.getByText(`The shop on ${port}`).waitFor();
      return page;
    }

    test("a preview opens from the task's page, works as on localhost, and ends with the sign-in", async () => {
      const { page: dashboard, signIn, inspect } = await openPage(world, "phone");
      await signIn();
      const page = await openPreview(dashboard, task, 3000);
      await inspect("previews");
      const { origin, host } = new URL(page.url());
      expect(host).toMatch(/^3000-\w+-\w+\.localhost:/);
      expect(await page.evaluate(() => opener)).toBe(null);
      const asked = (name) => fetch(`${world.url}/v1/preview-names?domain=${name.split(":")[0]}`);
      expect([(await asked(host)).status, (await asked(host.replace("3000", "3001"))).status]).toEqual([200, 401]);
      expect(await socketIn(page, origin)).toBe("http://localhost:3000");
      const body = "é".repeat(200_000);
      expect((await fetchIn(page, "/echo", { method: "POST", body })) === body).toBe(true);
      const moved = await fetchIn(page, "/moved?location=http://localhost:3000/v1/headers&set-cookie=cart=1");
      expect(JSON.parse(moved)).toMatchObject({ host: "localhost:3000", cookie: "cart=1" });
      await expect(page.evaluate(() => navigator.serviceWorker.register("/worker.js"))).rejects.toThrow("403");

      const forwarded = await forward(world, task, 3000);
      const direct = await dashboard.context().newPage();
      const seen = await (await direct.goto(`${forwarded.url}/v1/headers`)).json();
      expect(seen.cookie).toMatch(/^farhand\d+=x{32}$/);

      const stranger = await (await dashboard.context().browser().newContext()).newPage();
      expect((await stranger.goto(origin)).status()).toBe(401);
      const entering = await dashboard.request.get(`${world.url}/v1/tasks/${task}/ports/3000/preview`, {
        maxRedirects: 0,
      });
      const ticket = entering.headers().location;
      expect((await direct.goto(ticket)).status()).toBe(200);
      expect((await stranger.goto(ticket)).status()).toBe(401);

      await page.evaluate(() => {
        window.held = new WebSocket(`ws://${location.host}`);
      });
      await page.waitForFunction(() => window.held.readyState === WebSocket.OPEN);
      await world.post("/v1/sign-out");
      await page.waitForFunction(() => window.held.readyState === WebSocket.CLOSED);
      expect((await page.reload()).status()).toBe(401);
    });

    test("under the dashboard's own domain, a task's page can't use or spoil the dashboard's sign-in, or another preview's", async () => {
      const other = await serve(world, "3001");
      const domain = `farhand.localhost:${new URL(world.url).port}`;
      const url = `http://brain.${domain}`;
      await world.killBrain();
      await world.startBrain({ FARHAND_PUBLIC_URL: url, FARHAND_PREVIEW_URL: `http://*.${domain}` });
      const { page: dashboard, signIn } = await openPage({ ...world, url });
      await signIn();
      const page = await openPreview(dashboard, task, 3000);
      const neighbour = await openPreview(dashboard, other, 3001);
      const { origin: theirs } = new URL(neighbour.url());

      const credentials = "include";
      const allowing = new URLSearchParams({
        "access-control-allow-origin": new URL(page.url()).origin,
        "access-control-allow-credentials": "true",
      });
      expect(await fetchIn(page, `${theirs}/headers?${allowing}`, { credentials })).toBe("failed");
      expect(await socketIn(page, theirs)).toBe("failed");
      expect(await fetchIn(page, `${url}/v1/tasks`, { credentials })).toBe("failed");
      expect(await socketIn(page, `${url}/v1/feed`)).toBe("failed");
      await fetchIn(page, `${url}/v1/tasks/${other}/stop`, {
        credentials,
        method: "POST",
        mode: "no-cors",
        body: "{}",
      });
      expect((await world.get(`/v1/tasks/${other}`)).endedAt).toBeUndefined();
      expect(await fetchIn(page, "/v1/tasks")).toContain("The shop");

      const junk = "j".repeat(32);
      const orders = new URLSearchParams({
        "set-cookie": "wide=1; Domain=farhand.localhost",
        "clear-site-data": '"cookies"',
      });
      await fetchIn(page, `/?${orders}`);
      for (const [name, path] of [
        [`farhand${new URL(url).port}`, "/v1/tasks"],
        ["farhand-preview", "/headers"],
      ])
        await page.evaluate(`document.cookie = "${name}=${junk}; Domain=farhand.localhost; Path=${path}"`);
      expect((await dashboard.context().cookies()).filter(({ value }) => value === junk)).toHaveLength(2);
      expect(JSON.parse(await fetchIn(dashboard, "/v1/tasks")).items.length).toBeGreaterThan(0);
      const seen = JSON.parse(await fetchIn(neighbour, "/headers"));
      expect([seen.host, seen.cookie]).toEqual(["localhost:3001", undefined]);
    });
  });
});

test.skipIf(!process.env.THOROUGH || !canSandbox || !has("postgres"))(
  "a port is forwarded by a replica that doesn't hold the machine's link",
  async () => {
    const postgres = await startPostgres();
    onTestFinished(postgres.stop);
    const world = await makeWorld({ script, env: { FARHAND_DATABASE_URL: await postgres.createDatabase() } });
    onTestFinished(world.close);
    const { add } = balance(world);
    const [linked, other] = await Promise.all([add().start(), add().start()]);
    writeTaskServer((await world.addMachine()).workspace);
    const task = await serve(world, "3000 127.0.0.1:4001");
    const forwarded = await forward(world, task, 4001, { env: { FARHAND_URL: `http://127.0.0.1:${other.http}` } });
    expect(await (await other.request("/metrics")).text()).toContain("farhand_links 0\n");
    await expectEcho(forwarded, 1_000_000);

    const socket = forwarded.dial();
    const echoed = buffer(socket);
    socket.write("before, ");
    await until(() => socket.bytesRead > 0);
    await linked.kill();
    socket.end("after");
    expect(String(await echoed)).toBe("before, after[13]");
  },
);
