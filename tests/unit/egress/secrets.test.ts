import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { brotliCompressSync, createGzip, deflateSync, gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { Trust } from "../../../common/gen/farhand/v1/job_pb.ts";
import { until } from "../../support/programs.ts";
import { has } from "../../support/real-parts.ts";
import { basicPair, echoHeaders, listenForTest, startHost } from "../../support/test-host.ts";
import { STARS, startEgress, VALUE } from "./rig.ts";

const CURL = 'curl -s -H "Authorization: Bearer $TOKEN"';

/** A host, and a job with a secret that is bound to it. */
async function bound(handle = echoHeaders, rule = {}, options = {}) {
  const host = await startHost(handle);
  const secrets = { TOKEN: { hosts: [`api.test:${host.port}`], ...rule } };
  const rig = await startEgress({ hosts: ["api.test", "other.test"], secrets }, options);
  return { host, rig, job: await rig.admit(["TOKEN"]), url: `https://api.test:${host.port}` };
}

describe.skipIf(!has("curl"))("a host-bound secret", () => {
  test("takes its placeholder's place in credential headers, and nowhere else", async () => {
    const { host, rig, job, url } = await bound();
    const others = ["X-Api-Key", "Private-Token", "User-Agent", "Cookie", "X-Amz-Meta-Token", "Idempotency-Key"];
    await job.sh(
      `${CURL} ${others.map((name) => `-H "${name}: $TOKEN"`).join(" ")} -d $TOKEN "${url}/$TOKEN?t=$TOKEN"`,
    );
    await job.sh(`curl -s -u me:$TOKEN ${url}; curl -s -u $TOKEN: ${url}`);
    await job.sh(`curl -s -H "Authorization: Basic $TOKEN" ${url}`);
    expect(host.seen.pop().headers.authorization).toBe(`Basic ${job.env.TOKEN}`);

    const [{ url: path, headers, body }, ...basic] = host.seen;
    const holding = Object.keys(headers).filter((name) => headers[name].includes(VALUE));
    expect(holding).toEqual(["authorization", "x-api-key", "private-token"]);
    expect([path, `${body}`]).toEqual([`/${job.env.TOKEN}?t=${job.env.TOKEN}`, job.env.TOKEN]);
    expect(basic.map(basicPair)).toEqual([`me:${VALUE}`, `${VALUE}:`]);
    expect(rig.audit).toContainEqual(expect.objectContaining({ secret: "TOKEN", use: "sent", method: "POST" }));
    expect(JSON.stringify([job.env, rig.audit])).not.toContain(VALUE);
    for (const file of readdirSync(job.trustFolder))
      expect(`${readFileSync(join(job.trustFolder, file))}`).not.toContain("PRIVATE");
  });

  test("goes to no other name or port, by redirect or otherwise, and for no other job", async () => {
    const decoy = await startHost();
    const { host, rig, job, url } = await bound(({ url: path }, response) =>
      response.writeHead(302, { location: path === "/away" ? `https://api.test:${decoy.port}` : "" }).end(),
    );
    await job.sh(`${CURL} --location-trusted ${url}/away`);
    expect(host.seen.shift().headers.authorization).toBe(`Bearer ${VALUE}`);

    await job.sh(`${CURL} https://other.test:${host.port}`);
    expect(await job.sh(`${CURL} -H "Host: other.test" ${url}`)).toContain("names another host");
    expect(await job.sh(`${CURL} --request-target https://other.test:${host.port}/ ${url}`)).toContain(
      "names another host",
    );
    expect(await job.sh(`${CURL} http://api.test:${host.port}`)).toContain("plain HTTP");
    const borrowed = `curl -s -H "Authorization: Bearer ${job.env.TOKEN}" ${url}`;
    await (await rig.admit(["TOKEN"])).sh(borrowed);
    // Trusting the host's own certificate alone shows that this job's TLS is left whole.
    await (await rig.admit()).sh(`${borrowed} --cacert ${rig.hostCa}`);

    const sent = [...decoy.seen, ...host.seen].map(({ headers }) => headers.authorization);
    expect(sent).toEqual(Array(4).fill(`Bearer ${job.env.TOKEN}`));
  });

  test("is not sent to a host that can't prove its name", async () => {
    const untrusted = await bound(echoHeaders, {}, { env: { NODE_EXTRA_CA_CERTS: "" } });
    expect(await untrusted.job.sh(`${CURL} ${untrusted.url}`)).toContain("NODE_EXTRA_CA_CERTS");
    const { host, job } = await bound(echoHeaders, { hosts: ["misnamed.test"] });
    expect(await job.sh(`${CURL} -d x https://misnamed.test:${host.port}`)).toContain("ALTNAME_INVALID");
    expect([...untrusted.host.seen, ...host.seen]).toEqual([]);
  });

  test("is sent only within its methods and paths, and only while the policy allows it", async () => {
    const { host, rig, job, url } = await bound(echoHeaders, { methods: ["GET"], paths: ["/ok"] });
    for (const request of [`-X DELETE ${url}/ok`, `${url}/no`, `--path-as-is ${url}/ok/../no`]) {
      expect(await job.sh(`${CURL} ${request}`)).toContain("didn't send the secret TOKEN");
    }
    await job.sh(`${CURL} ${url}/ok/1`);
    rig.setPolicy({ hosts: ["api.test"] });
    expect(await job.sh(`${CURL} ${url}/ok/2`)).toContain("no longer allows it");
    expect(host.seen.map((request) => request.url)).toEqual(["/ok/1"]);
  });

  test("is withheld from an outsider's job if its rule says so", async () => {
    const { rig } = await bound(echoHeaders, { outsiders: false });
    await expect(rig.admit(["TOKEN"], { trust: Trust.OUTSIDER })).rejects.toThrow("no secret TOKEN for this job");
  });

  test("of several lines travels in Basic authentication only", async () => {
    const value = "first é line\nsecond $& line";
    const { host, job, url } = await bound((request, response) => response.end(basicPair(request)), {}, { value });
    expect(await job.sh(`curl -s -u me:$TOKEN ${url}`)).toMatch(/^me:\*+$/);
    expect(await job.sh(`${CURL} ${url}`)).toContain("several lines");
    expect(host.seen.map(basicPair)).toEqual([`me:${value}`]);
  });

  test("keeps one connection for requests with no body, and never reuses one after a body", async () => {
    const { host, job, url } = await bound();
    await job.sh(`${CURL} ${url}/{1,2,3}`);
    expect([host.seen.length, host.connections]).toEqual([3, 1]);
    await job.sh(`${CURL} -d x ${url}/{1,2}`);
    expect([host.seen.length, host.connections]).toEqual([5, 3]);
    await expect.poll(() => host.closed).toBe(3);
  });

  test("still works after tunnels to its host that carried nonsense or broke off", async () => {
    const { host, job, url } = await bound();
    const pipelined = "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n".repeat(300);
    for (const bytes of [
      "",
      "\x16\x03\x01\x00\x02no",
      "SSH-2.0-test\r\n",
      "CONNECT api.test:1 HTTP/1.1\r\n\r\n",
      pipelined,
    ]) {
      const { socket } = await job.connect(`api.test:${host.port}`);
      await new Promise((resolve) => socket.resume().on("close", resolve).end(bytes));
    }
    await job.sh(`${CURL} --cacert host.pem ${url}`);
    expect(host.seen).toEqual([]);
    await expect.poll(() => job.sh(`${CURL} ${url}`)).toContain(`Bearer ${STARS}`);
  });
});

describe.skipIf(!has("curl"))("a response from a secret's host", () => {
  test("is scrubbed in its status line, headers, body and trailers, Basic pair included", async () => {
    const { job, url } = await bound(({ headers: { authorization } }, response) => {
      response.writeHead(200, authorization, { "x-echo": authorization }).addTrailers({ "x-late": authorization });
      response.end(`${authorization} ${encodeURIComponent(VALUE)}`);
    });
    const bearer = await job.sh(`${CURL} -i --raw ${url}`);
    expect(bearer.split(`Bearer ${STARS}`)).toHaveLength(5);
    expect(bearer).not.toContain("s3cr3t");
    expect((await job.sh(`curl -si --raw -u me:$TOKEN ${url}`)).match(/Basic \*+\s/g)).toHaveLength(4);
  });

  test("is scrubbed when compressed, and withheld when it can't be read or is partial", async () => {
    const twice = (text) => brotliCompressSync(gzipSync(text));
    const encoders = { gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync, "gzip,br": twice, odd: String };
    const { host, job, url } = await bound(({ url: path }, response) => {
      if (path === "/partial") return response.writeHead(206).end(VALUE.slice(0, 9));
      return response.setHeader("content-encoding", path.slice(1)).end(encoders[path.slice(1)](`<${VALUE}>`));
    });
    expect(await job.sh(`${CURL} --compressed -r 0-5 ${url}/{gzip,deflate,br,gzip\\,br}`)).toBe(`<${STARS}>`.repeat(4));
    expect(host.seen[0].headers).not.toHaveProperty("range");
    expect(host.seen[0].headers["accept-encoding"]).not.toContain("zstd");
    expect(await job.sh(`${CURL} -I ${url}/gzip`)).toMatch(/200 OK(?!.*content-length)/is);
    expect(await job.sh(`${CURL} ${url}/{odd,partial}`)).toMatch(/^(Farhand's proxy withheld .*\n){2}$/);
    expect(await job.sh(`${CURL} -H "Connection: Upgrade" -H "Upgrade: websocket" ${url}/gzip`)).toContain("WebSocket");
  });

  test.each(["identity", "gzip"])(
    "streams event by event, and a value that comes in halves is caught (%s)",
    async (encoding) => {
      let body;
      const { rig, job, url } = await bound((_request, response) => {
        body = encoding === "gzip" ? createGzip({ flush: 2 }) : response;
        if (body !== response) body.pipe(response.setHeader("content-encoding", encoding));
        body.write(`data: one\n\ndata: ${VALUE.slice(0, 12)}`);
      });
      const received = () => readFileSync(join(rig.folder, "events"), "utf8");
      await job.sh(": > events");
      const finished = job.sh(`${CURL} -N ${url} > events`);
      expect(await until(received)).toBe("data: one\n\n");
      body.end(`${VALUE.slice(12)}\n\n`);
      await finished;
      expect(received()).toBe(`data: one\n\ndata: ${STARS}\n\n`);
    },
  );

  test("that breaks off, or switches protocol unasked, shows no piece of the value", async () => {
    const answers = [
      `HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n${VALUE.slice(0, 12)}`,
      `HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n${VALUE}`,
      `HTTP/1.1 103 ${VALUE}\r\nLink: ${VALUE}\r\n\r\n${VALUE}`,
    ];
    const server = createServer((socket) => void once(socket, "data").then(() => socket.end(answers.shift())));
    const target = `localhost:${await listenForTest(server)}`;
    const job = await (await startEgress({ secrets: { TOKEN: { hosts: [target] } } })).admit(["TOKEN"]);
    expect(await job.sh(`${CURL} -i http://${target}/{1,2,3}`)).not.toContain("s3cr3t");
    expect(answers).toEqual([]);
  });
});
