import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { fakeDns } from "../support/fake-dns.ts";
import { makeComputer, until } from "../support/programs.ts";
import { makeCertificate } from "../support/test-host.ts";
import { startWorld } from "../support/test-world.ts";
import { makeWorld, ON_SQLITE } from "../support/world.ts";

const refused = (cause) => ({ code: 1, stderr: expect.stringMatching(cause) });

test("a named token is kept only as a hash, can't make others, and is cut off mid-request when revoked", async () => {
  const world = await startWorld({ env: ON_SQLITE });
  await world.addMachine("laptop", { run: false });
  const token = (await world.farhand("token", "create", "phone")).stdout.trim();
  const headers = { authorization: `Bearer ${token}` };
  const asPhone = (method, path, body) => world.request(method, path, body, headers);
  expect(await world.farhand("token", "create", "phone")).toMatchObject(refused(/already/));
  expect(await world.farhand("token", "create", "my phone")).toMatchObject(refused(/letters, digits/));
  expect((await asPhone("POST", "/v1/tokens", { name: "other" })).status).toBe(403);
  expect((await asPhone("GET", "/v1/tokens")).body.items).toEqual([
    { name: "phone", scope: "full", createdAt: expect.any(String), usedAt: expect.any(String) },
  ]);
  const folder = join(world.server.home, "brain");
  const stored = readdirSync(folder).filter((name) => name.startsWith("brain.db") && !name.endsWith("shm"));
  expect(stored.map((name) => readFileSync(join(folder, name), "latin1")).join() + world.brain.stderr).not.toContain(
    token,
  );

  const feed = new WebSocket(`${world.url}/v1/feed`, { headers });
  await once(feed, "open");
  const closed = once(feed, "close");
  const waiting = asPhone("POST", "/v1/jobs?wait=600", { machine: "laptop", command: "true" }).catch(() => "cut");
  await until(async () => (await world.get("/v1/jobs")).items.length > 0);
  expect((await world.farhand("token", "revoke", "phone")).code).toBe(0);
  await closed;
  expect([await waiting, (await asPhone("GET", "/v1/machines")).status]).toEqual(["cut", 401]);
  expect(await world.farhand("token", "revoke", "phone")).toMatchObject(refused(/no token named/));
});

test("a client sends its token over plain HTTP to another computer only when told to", async () => {
  const world = await startWorld();
  const client = makeComputer();
  onTestFinished(client.close);
  Object.assign(client.env, fakeDns(client.root), { KNOWN_NAME: "brain.test" });
  const url = `http://brain.test:${world.ports.http}`;
  const token = (await world.post("/v1/tokens", { name: "desk" })).token;
  const farhand = (args, env = {}) => client.start("farhand", args, { env, input: token }).finished;

  expect(await farhand(["machines"], { FARHAND_URL: url, FARHAND_TOKEN: token })).toMatchObject(refused(/wasn't sent/));
  expect(await farhand(["login", url])).toMatchObject(refused(/--allow-http/));
  expect((await world.get("/v1/tokens")).items[0].usedAt).toBeUndefined();
  expect((await farhand(["machines"], { FARHAND_URL: url, FARHAND_TOKEN: token, FARHAND_ALLOW_HTTP: "1" })).code).toBe(
    0,
  );
  expect((await farhand(["login", url, "--allow-http"])).code).toBe(0);
  expect((await farhand(["machines"])).code).toBe(0);
  expect(await farhand(["machines"], { FARHAND_URL: "http://other.test", FARHAND_TOKEN: token })).toMatchObject(
    refused(/wasn't sent/),
  );
});

test("with a certificate the HTTP port speaks TLS, to local clients too, and takes up a renewed one", async () => {
  const world = await makeWorld({ env: { FARHAND_URL: "" } });
  onTestFinished(world.close);
  const env = {
    FARHAND_TLS_CERT: join(world.server.root, "cert.pem"),
    FARHAND_TLS_KEY: join(world.server.root, "key.pem"),
  };
  const [first, second] = [await makeCertificate(["first.test"]), await makeCertificate(["second.test"])];
  const save = (cert, key) => [writeFileSync(env.FARHAND_TLS_CERT, cert), writeFileSync(env.FARHAND_TLS_KEY, key)];
  const attempt = (extra) => world.start(["brain"], { env: extra }).finished;
  expect(await attempt({ FARHAND_TLS_CERT: "cert.pem" })).toMatchObject(refused(/both a certificate and its key/));
  save(first.cert, second.key);
  expect(await attempt(env)).toMatchObject(refused(/belong together/));

  save(first.cert, first.key);
  const brain = await world.startBrain(env);
  const shownName = async () => {
    const socket = connect({ port: world.ports.http, host: "127.0.0.1", rejectUnauthorized: false });
    await once(socket, "secureConnect");
    const { subjectaltname } = socket.getPeerCertificate();
    socket.destroy();
    return subjectaltname;
  };
  expect((await world.farhand("ask", "hello", "--wait")).stderr).toContain("No model is configured");
  save(second.cert, first.key);
  await until(() => brain.stderr.includes("last good pair"));
  expect(await shownName()).toContain("first.test");
  save(second.cert, second.key);
  await expect.poll(shownName).toContain("second.test");
  expect((await world.farhand("machines")).code).toBe(0);
});
