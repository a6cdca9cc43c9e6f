import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { connect, createServer } from "node:net";
import { buffer, text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { Trust } from "../../../common/gen/farhand/v1/job_pb.ts";
import { MAX_LEASES_OF_A_JOB } from "../../../daemon/egress/leases.ts";
import { has } from "../../support/real-parts.ts";
import { echoHeaders, listenForTest, startHost } from "../../support/test-host.ts";
import { startEgress, VALUE } from "./rig.ts";

const startEcho = () => listenForTest(createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)));
const closed = (socket) => new Promise((resolve) => socket.resume().on("close", resolve));

test("a tunnel carries bytes untouched, and each direction ends by itself", async () => {
  const port = await startEcho();
  const job = await (await startEgress({ hosts: [`127.0.0.1:${port}`] })).admit();
  const { socket } = await job.connect(`127.0.0.1:${port}`);
  const sent = randomBytes(4 * 1024 * 1024);
  expect((await buffer(socket.end(sent))).equals(sent)).toBe(true);
});

test("loopback is refused unasked unless that very name and port are listed, and the refusal says how to allow it", async () => {
  const [listed, decoy] = [await startEcho(), await startHost()];
  const rig = await startEgress({ hosts: [`127.0.0.1:${listed}`] });
  const job = await rig.admit();
  for (const host of ["127.0.0.1", "localhost", "a.localhost", "0x7f.1", "2130706433", "[::ffff:127.0.0.1]"]) {
    expect((await job.connect(`${host}:${decoy.port}`)).status, host).toBe(403);
  }
  expect((await job.connect(`127.0.0.1:${listed}`)).status).toBe(200);
  expect([decoy.connections, rig.events]).toEqual([0, []]);
  expect(job.refusals()[0]).toMatch(
    new RegExp(`^Farhand's proxy refused .*farhand-daemon allow 127.0.0.1:${decoy.port}`),
  );
  expect(rig.audit).toContainEqual(expect.objectContaining({ kind: "host", port: decoy.port, allowed: false }));
});

test("an SSH login opens its host to the owner's jobs only", async () => {
  const port = await startEcho();
  const rig = await startEgress({ ssh: { "git@work": { host: `127.0.0.1:${port}` } } });
  const statusFor = async (trust) => (await (await rig.admit([], { trust })).connect(`127.0.0.1:${port}`)).status;
  expect([await statusFor(Trust.OWNER), await statusFor(Trust.OUTSIDER)]).toEqual([200, 403]);
});

test("an unknown name is looked up only once the owner agrees, and then just once", async () => {
  const port = await startEcho();
  const rig = await startEgress();
  const job = await rig.admit();
  expect((await job.connect(`api.test:${port}`)).refusal).toContain("wasn't approved");
  rig.answer = "unanswered";
  expect((await job.connect(`api.test:${port}`)).refusal).toContain("still waiting");
  rig.answer = "allowed";
  expect((await job.connect(`api.test:${port}`)).status).toBe(200);
  expect(rig.events).toEqual(["ask api.test", "ask api.test", "ask api.test", "resolve api.test"]);
});

test("a name that resolves to a private address is reached only if the owner wrote that name", async () => {
  const port = await startEcho();
  const rig = await startEgress({ hosts: ["named.test", "*.wild.test"], public_hosts: ["always.test"] });
  Object.assign(rig, { resolvesToPublic: false, answer: "allowed" });
  const job = await rig.admit();
  const statusOf = async (host) => (await job.connect(`${host}:${port}`)).status;
  const hosts = ["named.test", "a.wild.test", "always.test", "asked.test"];
  expect(await Promise.all(hosts.map(statusOf))).toEqual([200, 403, 403, 403]);
});

test("a policy change cuts the tunnels that it no longer allows, and the job's end cuts the rest", async () => {
  const port = await startEcho();
  const rig = await startEgress({ hosts: ["api.test", "other.test"] });
  const job = await rig.admit();
  const [dropped, kept] = [await job.connect(`api.test:${port}`), await job.connect(`other.test:${port}`)];
  rig.setPolicy({ hosts: ["other.test"] });
  await closed(dropped.socket);
  kept.socket.write("still here");
  expect(`${await once(kept.socket, "data")}`).toBe("still here");
  job.close();
  await closed(kept.socket);
  expect((await job.connect(`other.test:${port}`)).status).toBe(407);
});

test("a job that holds too many connections is refused more, and other jobs are not", async () => {
  const target = `127.0.0.1:${await startEcho()}`;
  const rig = await startEgress({ hosts: [target] });
  const [greedy, other] = [await rig.admit(), await rig.admit()];
  const held = await Promise.all(Array.from({ length: MAX_LEASES_OF_A_JOB }, () => greedy.connect(target)));
  expect([(await greedy.connect(target)).status, (await other.connect(target)).status]).toEqual([429, 200]);
  held[0].socket.destroy();
  await expect.poll(async () => (await greedy.connect(target)).status).toBe(200);
});

test("what isn't a proper request gets an answer and no connection", async () => {
  const job = await (await startEgress()).admit();
  const { port } = new URL(job.env.HTTPS_PROXY);
  const send = (bytes) => text(connect(port, "127.0.0.1").end(bytes));
  expect(await send("nonsense\r\n\r\n")).toMatch(/^HTTP\/1.1 400/);
  expect(await send("GET http://api.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n")).toMatch(/^HTTP\/1.1 407/);
  expect((await job.connect("api.test")).status).toBe(400);
});

describe.skipIf(!has("curl"))("with curl", () => {
  test("plain HTTP is passed on without the proxy's credential, and a host that is down is explained", async () => {
    const host = await startHost(echoHeaders, { tls: false });
    const hangsUp = await listenForTest(createServer((socket) => socket.destroy()));
    const job = await (await startEgress({ hosts: ["api.test"] })).admit();
    await job.sh(`curl -s -d hello 'http://api.test:${host.port}/a?b'`);
    expect(host.seen).toMatchObject([{ method: "POST", url: "/a?b", body: Buffer.from("hello") }]);
    expect(host.seen[0].headers).not.toHaveProperty("proxy-authorization");
    expect(await job.sh(`curl -s http://api.test:${hangsUp}`)).toContain("Farhand's proxy can't reach api.test");
  });

  test("loopback leads to the scope's own listener, but never for a secret's host", async () => {
    const machines = await startHost((_request, response) => response.end("machine"), { tls: false });
    const scopes = await startHost((_request, response) => response.end("scope"), { tls: false });
    const rig = await startEgress({ secrets: { TOKEN: { hosts: [`localhost:${machines.port}`] } } });
    const job = await rig.admit(["TOKEN"], { dialScope: async () => connect(scopes.port, "127.0.0.1") });
    const get = (host, flags = "") =>
      job.sh(`curl -s ${flags} -H "Authorization: $TOKEN" http://${host}:${machines.port}`);
    const answers = [get("localhost"), get("localhost", "-p"), get("127.0.0.1"), get("127.0.0.1", "-p")];
    expect(await Promise.all(answers)).toEqual(["machine", "machine", "scope", "scope"]);
    expect(machines.seen.map(({ headers }) => headers.authorization)).toEqual([VALUE, VALUE]);
    expect(JSON.stringify(scopes.seen)).not.toContain(VALUE);
  });

  test("tunnels, plain requests and secrets all go through the machine's upstream proxy", async () => {
    const host = await startHost();
    const asked = [];
    const upstream = http.createServer(({ url, headers }, response) => {
      asked.push([url, headers["proxy-authorization"]]);
      response.end("from upstream");
    });
    upstream.on("connect", ({ url, headers }, socket) => {
      asked.push([url, headers["proxy-authorization"]]);
      if (url.startsWith("banned")) return socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      return socket.pipe(connect(host.port, "127.0.0.1").on("error", () => {})).pipe(socket);
    });
    const url = `http://me:pw@127.0.0.1:${await listenForTest(upstream)}`;
    const settings = { hosts: ["other.test", "banned.test"], secrets: { TOKEN: { hosts: ["api.test"] } } };
    const job = await (await startEgress(settings, { env: { HTTPS_PROXY: url, http_proxy: url } })).admit(["TOKEN"]);

    await job.sh(`curl -s -H "Authorization: $TOKEN" https://{api,other}.test:${host.port}`);
    expect(await job.sh(`curl -s http://other.test:${host.port}/a`)).toBe("from upstream");

    expect(host.seen.map(({ headers }) => headers.authorization)).toEqual([VALUE, job.env.TOKEN]);
    const targets = [`api.test:${host.port}`, `other.test:${host.port}`, `http://other.test:${host.port}/a`];
    expect(asked).toEqual(targets.map((target) => [target, `Basic ${btoa("me:pw")}`]));
    expect((await job.connect(`banned.test:${host.port}`)).refusal).toMatch(/upstream proxy.*answered 403/);
  });
});
